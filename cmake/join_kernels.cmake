# A unity build of kernels, which CMake has only from 3.31 and not for HIP. Each .cu file otherwise
# spends seconds on the same headers. The joined kernels are one module, which a GPU loads whole, so
# this is for builds that only check that they compile.
option(SYMMEM_JOIN_KERNELS "Compile the .cu files of a target as one" OFF)
mark_as_advanced(SYMMEM_JOIN_KERNELS)

function(symmem_join_kernels target)
  get_target_property(others ${target} SOURCES)
  set(kernels ${others})
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  list(FILTER others EXCLUDE REGEX "\\.cu$")
  if(NOT SYMMEM_JOIN_KERNELS OR NOT kernels)
    return()
  endif()
  set(text "")
  foreach(file IN LISTS kernels)
    cmake_path(ABSOLUTE_PATH file)
    string(APPEND text "#include \"${file}\"\n")
  endforeach()
  set(joined ${CMAKE_CURRENT_BINARY_DIR}/${target}_kernels.cu)
  file(CONFIGURE OUTPUT ${joined} CONTENT "${text}")
  set_property(TARGET ${target} PROPERTY SOURCES ${others} ${joined})
endfunction()
