# What both vendors share. It is written on the driver table, which nvidia/ or amd/ defines.
target_sources(symmem_objects PRIVATE
  addressing.cpp allocation.cpp backlog.cpp capture_id.cpp captured_operands.cpp
  driver_resources.cpp event.cpp features.cpp gpu.cpp graph_keeper.cpp host_memory.cpp kernels.cu
  link_proof.cpp links.cpp mapper.cpp mapping.cpp pinned_pool.cpp probe.cu process.cpp reaper.cpp
  shareable_handle.cpp shared_allocation.cpp shared_ranges.cpp sharing_mode.cpp stream.cpp
  topology.cpp)
