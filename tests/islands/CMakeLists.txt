# These look into runtime::Group, whose type information the shared library hides.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=vptr>)

symmem_add_test_program(symmem-test-islands
  SOURCES archipelago.cpp experts.cpp faults.cpp holds.cpp messages.cpp narrow_floats.cpp
          progress.cpp results.cpp setup.cpp spanning_cases.cpp suspension.cpp
  LIBRARIES symmem_rank_main symmem_workload)

function(add_islands device ranks)
  symmem_add_test_run(islands.${device}.${ranks} LABELS ${ARGN}
    COMMAND symmem-test-islands --device=${device} --as=processes --ranks=${ranks} --seed=${ranks}
            --gtest_brief=1)
endfunction()
add_islands(cpu 4 host sanitize)
add_islands(cpu 7 host)
if(SYMMEM_CUDA)
  target_compile_definitions(symmem-test-islands PRIVATE SYMMEM_TEST_GRAPHS)
  add_islands(cuda 4 gpu)
endif()

if(NOT TARGET symmem::mpi)
  return()
endif()
symmem_add_test_program(symmem-test-mpi SOURCES mpi.cpp spanning_cases.cpp
  LIBRARIES symmem_workload symmem::mpi)

function(add_mpi device label sizes)
  string(REPLACE , + name ${sizes})
  symmem_add_test_run(mpi.${device}.${name} LABELS ${label} TIMEOUT 120
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mpirun ${sizes} ${ARGN} $<TARGET_FILE:symmem-test-mpi>
            ${device} --gtest_brief=1)
endfunction()
add_mpi(cpu host 2,2 --map-by node)
add_mpi(cpu host 2,1,3)
if(SYMMEM_CUDA)
  add_mpi(cuda gpu 2,1)
endif()

symmem_add_test_run(mpi.example LABELS host
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mpirun 1,2 $<TARGET_FILE:several_machines>)
set_tests_properties(mpi.example PROPERTIES
  PASS_REGULAR_EXPRESSION "rank 2 of 3, on an island of 2: the sum is 6")
