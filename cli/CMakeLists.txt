# The command is a client of the public API, as any user's program is.

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

include(public_only.cmake)

add_executable(symmem_cli
  main.cpp
  command_line.cpp
  json.cpp
  output.cpp
  paths.cpp
  bench/binding.cpp
  bench/exchanges.cpp
  bench/footprint.cpp
  bench/measure.cpp
  bench/norm.cpp
  bench/operations.cpp
  bench/pattern.cpp
  bench/placement.cpp
  bench/reductions.cpp
  bench/report.cpp
  bench/request.cpp
  bench/ring.cpp
  bench/selections.cpp
  bench/sweep.cpp
  bench/testbed.cpp
  bench/values.cpp
  check/cases.cpp
  check/check.cpp
  doctor/findings.cpp
  doctor/host_packets.cpp
  doctor/links.cpp
  doctor/matrix.cpp
  doctor/measure_pair.cpp
  moe/layer.cpp
  moe/moe.cpp
  report/parts.cpp
  report/redactor.cpp
  report/report.cpp
  report/transcript.cpp
  run/environment.cpp
  run/job.cpp
  run/mps.cpp
  run/process.cpp
  run/ranks.cpp
  run/postmortem.cpp
  top/diagnosis.cpp
  top/screen.cpp
  top/top.cpp
  tune/crossover.cpp
  tune/display.cpp
  tune/survey.cpp
  tune/table.cpp
  tune/trials.cpp
  tune/tune.cpp)
target_compile_definitions(symmem_cli PRIVATE SYMMEM_VERSION="${PROJECT_VERSION}")
target_link_libraries(symmem_cli PRIVATE
  symmem_cli_gpu symmem_measuring CLI11::CLI11 fmt::fmt-header-only nlohmann_json::nlohmann_json
  Threads::Threads)

# All that depends on the GPU's toolkit, so that `make oldest-cuda` need not compile the rest.
if(SYMMEM_GPU)
  add_library(symmem_cli_gpu OBJECT bench/cuda.cpp doctor/packets.cu)
  target_link_libraries(symmem_cli_gpu PUBLIC $<IF:$<BOOL:${SYMMEM_HIP}>,symmem_hip,CUDA::cudart_static>)
else()
  add_library(symmem_cli_gpu OBJECT bench/no_cuda.cpp doctor/no_gpu.cpp)
endif()
target_link_libraries(symmem_cli_gpu PRIVATE symmem_measuring)

# These run once, and optimising them would double the time that the command takes to compile.
set_source_files_properties(command_line.cpp json.cpp report/parts.cpp report/report.cpp
  PROPERTIES COMPILE_OPTIONS -O0)

# What the command shares with benchmarks/: the timing loops, and writing results.
add_library(symmem_measuring STATIC bench/timing.cpp destination.cpp)
target_include_directories(symmem_measuring PUBLIC .)
target_link_libraries(symmem_measuring PUBLIC symmem::symmem)

# At the end of the project, so that no later change to these targets escapes the check.
cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR}
  CALL symmem_require_public_only symmem_cli symmem_cli_gpu symmem_measuring)

file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(benchmarks ../share/symmem/benchmarks)
set_property(SOURCE paths.cpp PROPERTY COMPILE_DEFINITIONS
  SYMMEM_LIBRARIES="${libraries}" SYMMEM_HEADERS="${headers}" SYMMEM_BENCHMARKS="${benchmarks}")
set_target_properties(symmem_cli PROPERTIES OUTPUT_NAME symmem INSTALL_RPATH $ORIGIN/${libraries})
install(TARGETS symmem_cli)

# `symmem report` runs the benchmarks that are written in Python, from a build or an installation.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/symmem)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/benchmarks ${PROJECT_BINARY_DIR}/share/symmem/benchmarks SYMBOLIC)
cmake_path(SET installed NORMALIZE ${CMAKE_INSTALL_BINDIR}/${benchmarks})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/benchmarks/ DESTINATION ${installed} FILES_MATCHING
  PATTERN *.py PATTERN *.cu PATTERN __pycache__ EXCLUDE PATTERN mpi_comparison EXCLUDE)
