# tests/cli runs them where there is a GPU.
foreach(example 04_peer_pointers 05_packets 06_custom_all_reduce 07_fused_collective)
  add_executable(${example} ${example}.cu)
  target_link_libraries(${example} PRIVATE symmem::symmem)
endforeach()
