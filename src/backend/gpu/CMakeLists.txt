target_sources(symmem_objects PRIVATE
  engine.cpp event_ring.cpp fast_forward.cu local.cu meter.cpp monitor.cpp read_timer.cu signals.cu
  sm_budget.cpp user_kernel.cpp watchdog.cpp)

add_subdirectory(driver)
if(SYMMEM_CUDA)
  add_subdirectory(nvidia)
else()
  add_subdirectory(amd)
endif()
