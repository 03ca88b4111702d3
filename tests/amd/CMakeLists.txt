# The machine code for AMD GPUs, which needs none.

find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(SYMMEM_LLVM_OBJDUMP NAMES llvm-objdump-22 llvm-objdump NAMES_PER_DIR
  HINTS ${CMAKE_HIP_COMPILER_ROCM_ROOT}/llvm/bin REQUIRED)

add_library(symmem_amd_flags OBJECT ${PROJECT_SOURCE_DIR}/scripts/amd_flags.cu)
target_include_directories(symmem_amd_flags PRIVATE ${PROJECT_SOURCE_DIR}/include)

symmem_add_test_run(assembly LABELS assembly
  COMMAND ${Python3_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/scripts/amd_assembly.py
          --objdump ${SYMMEM_LLVM_OBJDUMP} --probes $<TARGET_OBJECTS:symmem_amd_flags>
          --library $<TARGET_FILE:symmem> ${CMAKE_HIP_ARCHITECTURES})

get_directory_property(examples DIRECTORY ${PROJECT_SOURCE_DIR}/examples/kernels BUILDSYSTEM_TARGETS)
add_dependencies(symmem_hip_tests symmem symmem_amd_flags ${examples})
