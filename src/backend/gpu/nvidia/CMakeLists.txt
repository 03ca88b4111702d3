target_sources(symmem_objects PRIVATE
  driver.cpp features.cpp launch.cpp multicast.cpp nvml.cpp nvtx_range.cpp pointer.cpp scope.cpp
  scratch.cpp tripwire.cpp)
target_link_libraries(symmem_objects PUBLIC CUDA::cudart_static)
