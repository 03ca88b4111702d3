target_sources(symmem_objects PRIVATE
  call.cpp expert_map.cpp host.cpp islands.cpp kernels.cpp local_rows.cpp router.cpp routing.cpp)
