target_sources(symmem_objects PRIVATE
  allocation.cpp backlog.cpp driver.cpp driver_resources.cpp event.cpp features.cpp
  gpu.cpp kernels.cu launch.cpp mapper.cpp mapping.cpp multicast.cpp pinned_pool.cpp pointer.cpp
  process.cpp reaper.cpp scope.cpp shareable_handle.cpp shared_allocation.cpp sharing_mode.cpp
  stream.cpp)
target_sources(symmem_objects PRIVATE captured_operands.cpp graph_keeper.cpp shared_ranges.cpp)
target_sources(symmem_objects PRIVATE capture_id.cpp host_memory.cpp links.cpp scratch.cpp tripwire.cpp)
target_sources(symmem_objects PRIVATE link_proof.cpp nvml.cpp probe.cu topology.cpp)
target_link_libraries(symmem_objects PUBLIC $<IF:$<BOOL:${SYMMEM_HIP}>,symmem_hip,CUDA::cudart_static>)
