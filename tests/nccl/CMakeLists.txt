# One suite, linked twice: to the library's objects with a host platform, and to the real library.
add_library(symmem_nccl_suite OBJECT
  attempts.cpp client.cpp collectives.cpp communicators.cpp configs.cpp errors.cpp holds.cpp
  membership.cpp messages.cpp mismatches.cpp suspension.cpp windows.cpp)
target_include_directories(symmem_nccl_suite PUBLIC ${PROJECT_SOURCE_DIR}/integrations/nccl/include)
target_compile_definitions(symmem_nccl_suite PUBLIC SYMMEM_NCCL_NO_CUDA_HEADERS)
target_link_libraries(symmem_nccl_suite PUBLIC symmem_workload)

symmem_add_test_program(symmem-nccl-host SOURCES on_host.cpp
  LIBRARIES symmem_rank_main symmem_nccl_suite symmem_nccl_objects)
symmem_add_test_run(nccl.cpu.processes.3 LABELS host nccl
  COMMAND symmem-nccl-host --ranks=3 --gtest_brief=1)
symmem_add_test_run(nccl.cpu.threads.4 LABELS host nccl
  COMMAND symmem-nccl-host --ranks=4 --as=threads --seed=2 --gtest_filter=-Large.*:Kills.*
          --gtest_brief=1)

# What the entries labelled torch need from here.
add_custom_target(symmem_nccl_for_torch)
if(NOT SYMMEM_CUDA)
  return()
endif()
add_dependencies(symmem_nccl_for_torch symmem_nccl)

symmem_add_test_program(symmem-nccl-cuda SOURCES on_cuda.cpp
  LIBRARIES symmem_rank_main symmem_nccl_suite symmem::nccl)
foreach(ranks 2 4)
  symmem_add_test_run(nccl.cuda.processes.${ranks} LABELS gpu nccl
    COMMAND symmem-nccl-cuda --device=cuda --ranks=${ranks} --seed=${ranks} --gtest_brief=1)
endforeach()

# Without peer access, windows give no views and a suspend has no memory to give back.
symmem_add_test_run(nccl-host-memory.cuda.2 LABELS gpu nccl
  COMMAND symmem-nccl-cuda --device=cuda --ranks=2 --gtest_brief=1
          --gtest_filter=-Windows.GiveAddresses*:Puts.*:Suspension.WaitsForQueuedCalls*)
set_tests_properties(nccl-host-memory.cuda.2 PROPERTIES ENVIRONMENT SYMMEM_PEER_ACCESS=off)

foreach(name footprint reset)
  symmem_add_test_program(symmem-nccl-${name} SOURCES ${name}.cpp
    LIBRARIES symmem::nccl CUDA::cudart_static)
  symmem_add_test_run(nccl.cuda.${name} LABELS gpu nccl COMMAND symmem-nccl-${name})
endforeach()

if(SYMMEM_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  list(JOIN CUDAToolkit_INCLUDE_DIRS : cuda_include)
  set(pytest ${CMAKE_COMMAND} -E env --unset=PYTHONDONTWRITEBYTECODE
    SYMMEM_TEST_NCCL=$<TARGET_FILE:symmem_nccl>
    SYMMEM_TEST_CUDA_INCLUDE=${cuda_include} PYTHONPATH=${PROJECT_SOURCE_DIR}/build/vllm
    PYTHONPYCACHEPREFIX=${PROJECT_BINARY_DIR}/bytecode
    ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider)
  symmem_add_test_run(nccl.clients LABELS host nccl torch
    COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_clients.py)
  symmem_add_test_run(nccl.pytorch LABELS gpu nccl
    COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_pytorch.py)
  set_tests_properties(nccl.pytorch PROPERTIES SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped")
endif()

symmem_add_test_run(nccl.package LABELS package nccl
  COMMAND ${CMAKE_COMMAND}
    -DBUILD=${PROJECT_BINARY_DIR}
    -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/scratch
    -DGENERATOR=${CMAKE_GENERATOR}
    -DLIBDIR=${CMAKE_INSTALL_LIBDIR}
    -DTOOLKIT=${CUDAToolkit_BIN_DIR}/..
    -P ${CMAKE_CURRENT_SOURCE_DIR}/install_and_use.cmake)
