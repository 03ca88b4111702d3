target_sources(symmem_objects PRIVATE
  context.cpp driver.cpp features.cpp green_contexts.cpp launch.cpp memory.cpp multicast.cpp nvml.cpp
  nvtx_range.cpp pointer.cpp scratch.cpp tripwire.cpp)
target_link_libraries(symmem_objects PUBLIC CUDA::cudart_static)
