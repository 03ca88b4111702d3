# NCCL's C API. docs/reference/nccl.md describes it.

# All but the platform in cuda/. The tests link these to a platform of their own.
add_library(symmem_nccl_objects OBJECT EXCLUDE_FROM_ALL
  batch.cpp communicator.cpp configuration.cpp configured_calls.cpp creation.cpp exchanges.cpp id.cpp
  lifetime.cpp memory.cpp messages.cpp one_sided.cpp queries.cpp reductions.cpp refusals.cpp
  registry.cpp result.cpp suspension.cpp timeline.cpp windows.cpp)
target_include_directories(symmem_nccl_objects PUBLIC . include)
target_compile_definitions(symmem_nccl_objects PUBLIC SYMMEM_NCCL_NO_CUDA_HEADERS)
target_link_libraries(symmem_nccl_objects PUBLIC symmem Threads::Threads)

if(NOT SYMMEM_CUDA)
  return()
endif()

# It has a prefix of its own, so that it hides NVIDIA's header and library from nobody who has not
# asked. The build tree has the same one.
set(home symmem/nccl)
set(built ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${home})
set(installed ${CMAKE_INSTALL_LIBDIR}/${home})

add_library(symmem_nccl SHARED cuda/context.cpp cuda/scale.cu cuda/streams.cpp)
add_library(symmem::nccl ALIAS symmem_nccl)
target_link_libraries(symmem_nccl PRIVATE symmem_nccl_objects CUDA::cudart_static ${CMAKE_DL_LIBS})
target_link_options(symmem_nccl
  # One of its functions that calls another must not reach NVIDIA's, which may be loaded too.
  PRIVATE LINKER:-Bsymbolic-functions LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  # A program's run path then comes before LD_LIBRARY_PATH, which may lead to NVIDIA's libnccl.so.2.
  INTERFACE LINKER:--disable-new-dtags)
target_include_directories(symmem_nccl INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${installed}/include>)
# With NVIDIA's SONAME, the loader gives a preloaded copy to whoever asks for libnccl.so.2.
set_target_properties(symmem_nccl PROPERTIES
  EXPORT_NAME nccl OUTPUT_NAME nccl SOVERSION 2 VERSION 2.${PROJECT_VERSION}
  LIBRARY_OUTPUT_DIRECTORY ${built}/lib INSTALL_RPATH $ORIGIN/../../.. BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS symmem_nccl EXPORT symmem LIBRARY DESTINATION ${installed}/lib)

# Each function has a second name with a p in front, by which a profiler that wraps it calls it.
foreach(source include/nccl.h refusals.cpp)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REGEX MATCHALL " nccl[A-Za-z0-9]+\\(" functions "${text}")
  list(TRANSFORM functions REPLACE " (.+)\\(" "LINKER:--defsym=p\\1=\\1")
  target_link_options(symmem_nccl PRIVATE ${functions})
endforeach()

configure_file(include/nccl.h ${built}/include/nccl.h COPYONLY)
install(FILES include/nccl.h DESTINATION ${installed}/include)

# Its own name, for `-lsymmem_nccl`.
file(MAKE_DIRECTORY ${built}/lib)
foreach(name libsymmem_nccl.so libsymmem_nccl.so.${PROJECT_VERSION_MAJOR})
  file(CREATE_LINK libnccl.so.2 ${built}/lib/${name} SYMBOLIC)
  install(FILES ${built}/lib/${name} DESTINATION ${installed}/lib)
endforeach()
