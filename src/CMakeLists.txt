# The library's objects. Tests link them directly, to reach what the shared library hides.
add_library(symmem_objects OBJECT)
target_include_directories(symmem_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(symmem_objects PUBLIC Threads::Threads)

foreach(layer base os plan status bootstrap backend runtime collectives)
  add_subdirectory(${layer})
endforeach()
symmem_join_kernels(symmem_objects)

add_library(symmem SHARED)
add_library(symmem::symmem ALIAS symmem)
target_link_libraries(symmem PRIVATE symmem_objects)
target_link_options(symmem PRIVATE LINKER:--exclude-libs,ALL)
target_compile_features(symmem INTERFACE cxx_std_20)
if(SYMMEM_HIP)
  target_compile_definitions(symmem INTERFACE __HIP_PLATFORM_AMD__)
endif()
target_include_directories(symmem INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(symmem PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
