target_sources(symmem_objects PRIVATE
  allocation.cpp backlog.cpp block.cpp driver.cpp event.cpp features.cpp gpu.cpp holdings.cpp
  kernels.cu mapper.cpp mapping.cpp multicast.cpp pinned_pool.cpp pointer.cpp process.cpp
  reaper.cpp scope.cpp stream.cpp terms.cpp ticket.cpp)
target_link_libraries(symmem_objects PUBLIC CUDA::cudart_static)
