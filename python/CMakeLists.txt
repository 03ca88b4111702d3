# Assembles the whole package in ${CMAKE_CURRENT_BINARY_DIR}/symmem. It holds its own copies of the
# library, the command, and the sources that `symmem.torch` compiles, so it can be imported in
# place, moved, or packed as a wheel.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3.1 CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/symmem)

if(SYMMEM_STABLE_ABI)
  set(runtime BACKEND_MODULE nanobind_backend)
endif()
nanobind_add_module(symmem_core NB_DOMAIN symmem NB_SUPPRESS_WARNINGS NOMINSIZE ${runtime}
  src/arguments.cpp
  src/buffer.cpp
  src/callback.cpp
  src/capture.cpp
  src/collectives.cpp
  src/communicator.cpp
  src/device.cpp
  src/dlpack.cpp
  src/gil.cpp
  src/group.cpp
  src/interrupt.cpp
  src/invocation.cpp
  src/membership.cpp
  src/module.cpp
  src/network.cpp
  src/operands.cpp
  src/point_to_point.cpp
  src/pytorch.cpp
  src/router.cpp
  src/statistics.cpp
  src/store.cpp
  src/stream.cpp
  src/tensors.cpp
  src/view.cpp)
target_link_libraries(symmem_core PRIVATE symmem::symmem Threads::Threads)
# The package's own library comes before any on LD_LIBRARY_PATH: PyTorch's kernels lie beside it.
target_link_options(symmem_core PRIVATE LINKER:--disable-new-dtags)
if(NOT SYMMEM_STABLE_ABI)
  target_compile_options(nanobind-static PRIVATE -Wno-shadow)
endif()
set_source_files_properties(src/module.cpp PROPERTIES
  COMPILE_DEFINITIONS SYMMEM_VERSION="${PROJECT_VERSION}")
set_target_properties(symmem_core PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY ${package}
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH $ORIGIN/lib)

set(adapter ${PROJECT_SOURCE_DIR}/integrations/torch)
add_subdirectory(${adapter} ${PROJECT_BINARY_DIR}/integrations/torch)

add_custom_target(symmem_python ALL
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${package}/include ${package}/torch
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/symmem ${package}
  COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/_symmem_entry_points.py ${package}/..
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/include ${package}/include
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${adapter} ${package}/torch/adapter
  COMMAND ${CMAKE_COMMAND} -E copy_if_different
    $<TARGET_FILE:symmem> ${package}/lib/$<TARGET_SONAME_FILE_NAME:symmem>
  DEPENDS symmem_core
  VERBATIM)
if(TARGET symmem_cli)
  add_custom_command(TARGET symmem_python POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:symmem_cli> ${package}/bin/symmem
    VERBATIM)
  add_dependencies(symmem_python symmem_cli)
endif()

install(DIRECTORY ${package} DESTINATION . USE_SOURCE_PERMISSIONS
  COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE PATTERN CMakeLists.txt EXCLUDE)
install(FILES _symmem_entry_points.py DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
