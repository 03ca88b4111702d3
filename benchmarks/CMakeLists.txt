# Comparisons with other libraries; docs/reference/benchmarks.md says how to run them.

if(NOT TARGET symmem::mpi OR NOT SYMMEM_CLI)
  return()
endif()

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(symmem-versus-mpi
  versus_mpi.cpp mpi_comparison/contenders.cpp mpi_comparison/report.cpp)
target_compile_definitions(symmem-versus-mpi PRIVATE SYMMEM_VERSION="${PROJECT_VERSION}")
target_link_libraries(symmem-versus-mpi PRIVATE
  symmem::mpi symmem_measuring CLI11::CLI11 fmt::fmt-header-only nlohmann_json::nlohmann_json)
# It is off the clock, and optimising it would double the time that it takes to compile.
set_source_files_properties(mpi_comparison/report.cpp PROPERTIES COMPILE_OPTIONS -O0)

# Checks results, not speed. Open MPI must be told to run as root, on few cores and on loopback only.
add_test(NAME versus-mpi
  COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:symmem-versus-mpi>
    --sizes 8,1k,260KiB --calls 9 --bf16 --allocate 4k --json versus-mpi.json)
set(environment
  OMPI_ALLOW_RUN_AS_ROOT=1
  OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  OMPI_MCA_btl=self,vader
  OMPI_MCA_oob_tcp_if_include=lo)
set_tests_properties(versus-mpi PROPERTIES LABELS host TIMEOUT 120 ENVIRONMENT "${environment}")
