# The adapter's kernels need nothing of PyTorch, so they are built here and travel in the package.
if(SYMMEM_GPU)
  add_library(symmem_torch_kernels MODULE symmetric/flags.cu)
  target_include_directories(symmem_torch_kernels PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_options(symmem_torch_kernels PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(symmem_torch_kernels PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}/lib)
  add_dependencies(symmem_core symmem_torch_kernels)
endif()

# `symmem.torch` compiles the adapter, against the PyTorch that is installed then. This target
# only puts its sources into compile_commands.json, for clang-tidy and editors.

execute_process(
  COMMAND ${Python_EXECUTABLE} -c
    "from importlib.util import find_spec; print(find_spec('torch').origin)"
  OUTPUT_VARIABLE torch_module OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${torch_module}")
  return()
endif()
cmake_path(REPLACE_FILENAME torch_module include OUTPUT_VARIABLE torch_headers)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(symmem_torch OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(symmem_torch PRIVATE symmem::symmem Python::Module)
target_include_directories(symmem_torch PRIVATE .)
target_include_directories(symmem_torch SYSTEM PRIVATE
  ${torch_headers} ${torch_headers}/torch/csrc/api/include)
set_target_properties(symmem_torch PROPERTIES UNITY_BUILD OFF)
