# The command is a client of the public API, as any user's program is.

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

include(public_only.cmake)

add_executable(symmem_cli
  main.cpp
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
  doctor/findings.cpp
  moe/layer.cpp
  moe/moe.cpp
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
  symmem_measuring CLI11::CLI11 fmt::fmt-header-only nlohmann_json::nlohmann_json)

if(SYMMEM_CUDA)
  target_sources(symmem_cli PRIVATE bench/cuda.cpp)
  target_link_libraries(symmem_cli PRIVATE CUDA::cudart_static)
else()
  target_sources(symmem_cli PRIVATE bench/no_cuda.cpp)
endif()

# These run once, and optimising them would double the time that the command takes to compile.
set_source_files_properties(main.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0)

# What the command shares with benchmarks/: the timing loops, and writing results.
add_library(symmem_measuring STATIC bench/timing.cpp destination.cpp)
target_include_directories(symmem_measuring PUBLIC .)
target_link_libraries(symmem_measuring PUBLIC symmem::symmem)

# At the end of the project, so that no later change to these targets escapes the check.
cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR}
  CALL symmem_require_public_only symmem_cli symmem_measuring)

file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set_source_files_properties(paths.cpp PROPERTIES COMPILE_DEFINITIONS
  "SYMMEM_LIBRARIES=\"${libraries}\";SYMMEM_HEADERS=\"${headers}\"")
set_target_properties(symmem_cli PROPERTIES OUTPUT_NAME symmem INSTALL_RPATH $ORIGIN/${libraries})
install(TARGETS symmem_cli)
