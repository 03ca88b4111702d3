# Seeded calls with known results, for the conformance, fault and soak suites.
add_library(symmem_workload STATIC
  arena.cpp bench.cpp case.cpp data.cpp expert_bench.cpp expert_case.cpp quantized.cpp reference.cpp
  resources.cpp stage.cpp stage_collectives.cpp stage_experts.cpp stage_norm.cpp stage_transfers.cpp)
target_link_libraries(symmem_workload PUBLIC symmem_rank_main)
target_compile_options(symmem_workload PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O2>)

if(SYMMEM_CUDA)
  target_sources(symmem_workload PRIVATE crowding.cu cuda.cpp)
  target_link_libraries(symmem_workload PUBLIC CUDA::cudart_static)
else()
  target_sources(symmem_workload PRIVATE no_cuda.cpp)
endif()
