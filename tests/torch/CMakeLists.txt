find_package(Python REQUIRED COMPONENTS Interpreter)

# Every rank imports PyTorch, which takes three times as long without its bytecode.
set(pytest ${CMAKE_COMMAND} -E env --unset=PYTHONDONTWRITEBYTECODE
  PYTHONPYCACHEPREFIX=${PROJECT_BINARY_DIR}/bytecode PYTHONPATH=${PROJECT_BINARY_DIR}/python
  TORCH_EXTENSIONS_DIR=${PROJECT_BINARY_DIR}/torch-extensions
  ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})

# The first of these to run compiles the adapter.
symmem_add_test_run(torch COMMAND ${pytest} -m "not gpu" LABELS host torch TIMEOUT 900)
set(entries torch)
if(SYMMEM_CUDA)
  symmem_add_test_run(torch-gpu COMMAND ${pytest} -m gpu LABELS gpu torch TIMEOUT 900)
  set_property(TEST torch-gpu PROPERTY ENVIRONMENT SYMMEM_TEST_NCCL=$<TARGET_FILE:symmem_nccl>)
  list(APPEND entries torch-gpu)
endif()
set_tests_properties(${entries} PROPERTIES SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped")
