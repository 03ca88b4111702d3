target_sources(symmem_objects PRIVATE list.cpp)
if(SYMMEM_GPU)
  target_sources(symmem_objects PRIVATE gpu_list.cpp)
endif()

# Every folder is a collective. list.hpp names them for the code.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
  if(SYMMEM_GPU)
    add_subdirectory(${folder}/gpu)
  endif()
endforeach()
