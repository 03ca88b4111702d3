# Language levels, warnings and sanitizers for every target of the project.

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# Contraction to FMA would change the bits of a reduction.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-ffp-contract=off>")

# A unity build parses the headers once for many files. g++ then takes each file for a header.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 64)
if(CMAKE_UNITY_BUILD)
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/join_kernels.cmake)

set(SYMMEM_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined")
if(SYMMEM_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${SYMMEM_SANITIZE};-fno-sanitize-recover=all>")
  # ThreadSanitizer ignores fences. Those of the doorbells order wake-ups and publish no data.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-tsan>)
  add_link_options(-fsanitize=${SYMMEM_SANITIZE})
endif()

if(SYMMEM_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(default_architectures ON)
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit 12.4 REQUIRED)

  # Code for sm_100 also runs on sm_103, and that for sm_120 on sm_121. Other GPUs from sm_90 on
  # compile the one copy of PTX at set-up.
  if(default_architectures)
    set(architectures 80-real 90)
    if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
      list(APPEND architectures 100-real 120-real)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "GPU architectures" FORCE)
  endif()

  # Each architecture adds some 15 MB, or a tenth of that when balanced. Mode `size` would save a
  # quarter more, in twenty times as long. Drivers read either from CUDA 12.4 on.
  if(CMAKE_CUDA_ARCHITECTURES MATCHES ";|all")
    add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=--compress-all>)
    if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
      add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--compress-mode=balance>)
    endif()
  endif()

  # CMake 3.25 does not know nvcc's flag for C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-fmad=false;-Xcompiler=-Wall,-Wextra>")
elseif(SYMMEM_HIP)
  include(${CMAKE_CURRENT_LIST_DIR}/hip.cmake)
endif()

if(SYMMEM_PORTABLE)
  add_compile_definitions(SYMMEM_PORTABLE)
endif()

find_package(Threads REQUIRED)
