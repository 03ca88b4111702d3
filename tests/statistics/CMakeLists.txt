symmem_add_test_program(symmem-test-statistics INTERNAL
  SOURCES counts.cpp islands.cpp page.cpp support.cpp waits.cpp
          ../islands/archipelago.cpp ../islands/spanning_cases.cpp
  LIBRARIES symmem_rank_main symmem_workload)

function(add_statistics device as ranks)
  symmem_add_test_run(statistics.${device}.${as}.${ranks} LABELS ${ARGN}
    COMMAND symmem-test-statistics --device=${device} --as=${as} --ranks=${ranks} --gtest_brief=1)
endfunction()
add_statistics(cpu processes 4 host)
add_statistics(cpu threads 3 host)
if(SYMMEM_CUDA)
  target_sources(symmem-test-statistics PRIVATE graphs.cpp)
  add_statistics(cuda processes 4 gpu)
  add_statistics(cuda threads 2 gpu)
  symmem_add_test_run(statistics-host-memory.cuda.4 LABELS gpu
    COMMAND symmem-test-statistics --device=cuda --ranks=4 --gtest_filter=Waits.* --gtest_brief=1)
  set_tests_properties(statistics-host-memory.cuda.4 PROPERTIES ENVIRONMENT SYMMEM_PEER_ACCESS=off)
endif()
