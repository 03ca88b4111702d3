target_sources(symmem_objects PRIVATE
  engine.cpp event_ring.cpp fast_forward.cu local.cu meter.cpp monitor.cpp nvtx_range.cpp
  read_timer.cu signals.cu sm_budget.cpp user_kernel.cpp watchdog.cpp)

add_subdirectory(nvidia)
