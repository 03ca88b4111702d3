# Each example is run by tests/cli, or by tests/islands.
foreach(example 01_all_reduce 02_signals 03_survive_a_fault)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE symmem::symmem)
endforeach()

if(TARGET symmem::mpi)
  add_executable(several_machines mpi/several_machines.cpp)
  target_link_libraries(several_machines PRIVATE symmem::mpi)
endif()

if(SYMMEM_GPU)
  add_subdirectory(kernels)
endif()
