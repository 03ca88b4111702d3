target_sources(symmem_objects PRIVATE
  engine.cpp fast_forward.cu local.cu monitor.cpp nvtx_range.cpp watchdog.cpp signals.cu sm_budget.cpp
  user_kernel.cpp)

add_subdirectory(nvidia)
