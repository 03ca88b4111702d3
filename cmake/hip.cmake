# The toolchain for AMD GPUs. Host code gets HIP's headers from the target symmem_hip_headers, and
# its runtime too from symmem_hip.

set(CMAKE_HIP_ARCHITECTURES gfx942 gfx950 CACHE STRING "GPU architectures")
set(CMAKE_HIP_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "With -O3, some loops use scratch memory")
set(CMAKE_HIP_VISIBILITY_PRESET hidden)
enable_language(HIP)

# Contraction to FMA would change the bits of a reduction.
add_compile_options("$<$<COMPILE_LANGUAGE:HIP>:-Wall;-Wextra;-ffp-contract=off>")

# By default clang stops inlining into a long kernel, whose variables then lie in scratch memory.
add_compile_options("$<$<COMPILE_LANGUAGE:HIP>:SHELL:-mllvm -amdgpu-inline-max-bb=0>")

find_path(SYMMEM_HIP_INCLUDE_DIR hip/hip_runtime_api.h
  HINTS ${CMAKE_HIP_COMPILER_ROCM_ROOT}/include REQUIRED)
find_library(SYMMEM_HIP_LIBRARY amdhip64 HINTS ${CMAKE_HIP_COMPILER_ROCM_ROOT}/lib REQUIRED)

add_library(symmem_hip_headers INTERFACE IMPORTED)
target_include_directories(symmem_hip_headers INTERFACE ${SYMMEM_HIP_INCLUDE_DIR})

add_library(symmem_hip INTERFACE IMPORTED)
target_link_libraries(symmem_hip INTERFACE symmem_hip_headers ${SYMMEM_HIP_LIBRARY})

# The runtime may need the C++ library beside it, which a program must then load in place of its own.
cmake_path(GET SYMMEM_HIP_LIBRARY PARENT_PATH runtime_directory)
link_directories(${runtime_directory})
list(APPEND CMAKE_BUILD_RPATH ${runtime_directory})  # CMake leaves out what the compiler searches.

# It chooses the vendor in HIP's headers and in symmem/device/arch.
add_compile_definitions(__HIP_PLATFORM_AMD__)

# CMake takes a .cu file for CUDA. This makes HIP of those in a directory and below it.
function(symmem_compile_kernels_as_hip directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cu$")
    foreach(source ${sources})
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${directory})
      set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES LANGUAGE HIP)
    endforeach()
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child ${children})
    symmem_compile_kernels_as_hip(${child})
  endforeach()
endfunction()
cmake_language(DEFER CALL symmem_compile_kernels_as_hip ${PROJECT_SOURCE_DIR})
