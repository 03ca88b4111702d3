# Stops the configuration if one of the targets can reach the library's private code: by a source
# or an include folder under src/, by linking its objects, or by an #include with `../`. Without
# those, the compiler finds no private header and the linker no hidden symbol.
function(symmem_require_public_only)
  set(private ${PROJECT_SOURCE_DIR}/src)
  foreach(target IN LISTS ARGN)
    get_target_property(folder ${target} SOURCE_DIR)
    foreach(property SOURCES INCLUDE_DIRECTORIES LINK_LIBRARIES)
      get_property(entries TARGET ${target} PROPERTY ${property})
      foreach(entry IN LISTS entries)
        cmake_path(ABSOLUTE_PATH entry BASE_DIRECTORY ${folder} NORMALIZE OUTPUT_VARIABLE path)
        cmake_path(IS_PREFIX private "${path}" is_private)
        if(is_private OR entry MATCHES symmem_objects)
          message(FATAL_ERROR "${target} may use only the public API, but has ${entry}")
        endif()
      endforeach()
    endforeach()
  endforeach()

  file(GLOB_RECURSE files ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/*.[ch]pp
    ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/*.cu)
  foreach(file IN LISTS files)
    file(STRINGS ${file} escapes REGEX "^#include.*\\.\\./")
    if(escapes)
      message(FATAL_ERROR "${file} may use only the public API, but has ${escapes}")
    endif()
  endforeach()
endfunction()
