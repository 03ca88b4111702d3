symmem_add_test_program(symmem-kernels
  SOURCES dependent_launch.cu multicast.cu multimem.cu synchronization.cu vectors.cu
  LIBRARIES symmem_rank_main symmem_workload)
target_include_directories(symmem-kernels PRIVATE ${PROJECT_SOURCE_DIR}/src)

set(run symmem-kernels --device=cuda --timeout=10)
symmem_add_test_run(kernels.cuda.processes.3 LABELS gpu
  COMMAND ${run} --ranks=3 --gtest_filter=-Multimem.* --gtest_brief=1)
symmem_add_test_run(kernels.cuda.multimem LABELS gpu multicast
  COMMAND ${run} --ranks=2 --gtest_filter=Multimem.*)
set_tests_properties(kernels.cuda.multimem PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests")
