# One suite, linked twice: to the library's objects with a host platform, and to the real library.
add_library(symmem_nccl_suite OBJECT
  attempts.cpp client.cpp collectives.cpp communicators.cpp errors.cpp holds.cpp messages.cpp
  mismatches.cpp)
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

if(NOT SYMMEM_CUDA)
  return()
endif()

symmem_add_test_program(symmem-nccl-cuda SOURCES on_cuda.cpp
  LIBRARIES symmem_rank_main symmem_nccl_suite symmem::nccl)
foreach(ranks 2 4)
  symmem_add_test_run(nccl.cuda.processes.${ranks} LABELS gpu nccl
    COMMAND symmem-nccl-cuda --device=cuda --ranks=${ranks} --seed=${ranks} --gtest_brief=1)
endforeach()

foreach(name footprint reset)
  symmem_add_test_program(symmem-nccl-${name} SOURCES ${name}.cpp
    LIBRARIES symmem::nccl CUDA::cudart_static)
  symmem_add_test_run(nccl.cuda.${name} LABELS gpu nccl COMMAND symmem-nccl-${name})
endforeach()

if(SYMMEM_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  symmem_add_test_run(nccl.pytorch LABELS gpu nccl
    COMMAND ${CMAKE_COMMAND} -E env SYMMEM_TEST_NCCL=$<TARGET_FILE:symmem_nccl>
            PYTHONPYCACHEPREFIX=${PROJECT_BINARY_DIR}/bytecode ${Python_EXECUTABLE} -m pytest -q -rs
            -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_pytorch.py)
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

# The reference is NVIDIA's own header, where one is installed that has all of the functions.
find_file(SYMMEM_NVIDIA_NCCL_HEADER nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(SYMMEM_NVIDIA_NCCL_HEADER)
  file(STRINGS ${SYMMEM_NVIDIA_NCCL_HEADER} is_recent REGEX "ncclAlltoAll")
endif()
if(is_recent)
  add_executable(symmem-nccl-abi abi.cpp)
  target_link_libraries(symmem-nccl-abi PRIVATE symmem::nccl)
  target_compile_definitions(symmem-nccl-abi PRIVATE SYMMEM_NCCL_NO_CUDA_HEADERS)

  add_executable(symmem-nccl-abi-nvidia abi.cpp)
  target_link_libraries(symmem-nccl-abi-nvidia PRIVATE CUDA::toolkit)
  target_compile_options(symmem-nccl-abi-nvidia PRIVATE -include ${SYMMEM_NVIDIA_NCCL_HEADER})
  set(compare "diff <(\"$0\") <(\"$1\") && \"$0\" | grep -c ." $<TARGET_FILE:symmem-nccl-abi>
    $<TARGET_FILE:symmem-nccl-abi-nvidia>)
else()
  set(compare "echo skipped: NVIDIA\\'s nccl.h, 2.28 or later, is not installed && exit 77")
endif()
symmem_add_test_run(nccl.abi LABELS package nccl COMMAND bash -c ${compare})
