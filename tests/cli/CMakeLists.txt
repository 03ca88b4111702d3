# The command and the examples, run as a user runs them.

# Loaded into the command, to stand in for an old driver, a GPU, and a library or machine at fault.
foreach(stand_in faulty_machine old_driver one_gpu wrong_all_reduce)
  add_library(symmem_${stand_in} MODULE ${stand_in}.cpp)
  target_link_libraries(symmem_${stand_in} PRIVATE symmem::symmem)
endforeach()

add_executable(symmem-test-culprit culprit.cpp)
target_link_libraries(symmem-test-culprit PRIVATE symmem::symmem)

add_executable(symmem-test-straggler straggler.cpp)
target_link_libraries(symmem-test-straggler PRIVATE symmem_measuring)
if(SYMMEM_CUDA)
  target_sources(symmem-test-straggler PRIVATE ${PROJECT_SOURCE_DIR}/cli/bench/cuda.cpp)
  target_compile_definitions(symmem-test-straggler PRIVATE SYMMEM_TEST_CUDA)
  target_link_libraries(symmem-test-straggler PRIVATE CUDA::cudart_static)
else()
  target_sources(symmem-test-straggler PRIVATE ${PROJECT_SOURCE_DIR}/cli/bench/no_cuda.cpp)
endif()

set(tune ${PROJECT_SOURCE_DIR}/cli/tune)
symmem_add_test(thresholds LABELS cli LIBRARIES symmem_measuring
  SOURCES public_api.cpp thresholds.cpp ${tune}/crossover.cpp ${tune}/survey.cpp)

find_program(SYMMEM_PYTEST NAMES pytest pytest-3)
if(SYMMEM_PYTEST)
  set(pytest ${CMAKE_COMMAND} -E env SYMMEM_BUILD=${PROJECT_BINARY_DIR} PYTHONDONTWRITEBYTECODE=1
    ${SYMMEM_PYTEST} -q -rs -p no:cacheprovider)
else()
  set(pytest sh -c "echo skipped: pytest is not installed && exit 77")
endif()

foreach(suite run launchers mps outputs bench moe tune compare inference siblings doctor examples
    top trace links report)
  symmem_add_test_run(cli.${suite}
    COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py LABELS cli)
endforeach()

symmem_add_test_run(cli.manual COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_manual.py
  LABELS cli)

if(SYMMEM_CUDA)
  symmem_add_test_run(cli.gpu COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_gpu.py
    LABELS gpu cli)
  set_tests_properties(cli.gpu PROPERTIES SKIP_REGULAR_EXPRESSION "needs a GPU" RUN_SERIAL ON)
endif()
