symmem_add_test_program(symmem-kernels
  SOURCES dependent_launch.cu misuse.cu multicast.cu multimem.cu synchronization.cu toolkit.cu
          vectors.cu
  LIBRARIES symmem_rank_main symmem_workload)
target_include_directories(symmem-kernels PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
symmem_join_kernels(symmem-kernels)

set(run symmem-kernels --device=cuda --timeout=10)
symmem_add_test_run(kernels.cuda.processes.3 LABELS gpu
  COMMAND ${run} --ranks=3 --gtest_filter=-Multimem.* --gtest_brief=1)
symmem_add_test_run(kernels-host-memory.cuda.3 LABELS gpu
  COMMAND ${run} --ranks=3 --gtest_filter=Signals.*:Barriers.*:Packets.*:Toolkit.*:DependentLaunch.*
          --gtest_brief=1)
set_tests_properties(kernels-host-memory.cuda.3 PROPERTIES ENVIRONMENT SYMMEM_PEER_ACCESS=off)
symmem_add_test_run(kernels.cuda.multimem LABELS gpu multicast
  COMMAND ${run} --ranks=2 --gtest_filter=Multimem.*)
set_tests_properties(kernels.cuda.multimem PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests")

# These need no GPU.
symmem_add_test_program(symmem-test-launch INTERNAL
  SOURCES launch.cpp ../device/on_substitute_driver.cpp
  LIBRARIES symmem_rank_main symmem_substitute_driver)
symmem_add_test_run(kernels.launch.substitute LABELS driver
  COMMAND symmem-test-launch --device=cuda --as=threads --ranks=3 --timeout=10
          --gtest_filter=UserCollective.* --gtest_brief=1)
symmem_add_test_run(kernels.launch.cpu LABELS host
  COMMAND symmem-test-launch --gtest_filter=UserCollectiveOnTheHost.* --gtest_brief=1)
symmem_add_test_run(kernels.public-only LABELS host
  COMMAND ${CMAKE_COMMAND} -DCOLLECTIVES=${PROJECT_SOURCE_DIR}/src/collectives
          -P ${CMAKE_CURRENT_SOURCE_DIR}/public_only.cmake)
