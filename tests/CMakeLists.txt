# docs/internals/testing.md describes the suites and their labels.

# Optimising GoogleTest's macros takes longer than running them. Code that loops over data opts out.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

set(SYMMEM_GTEST_SOURCE "" CACHE PATH "GoogleTest's source, to build it for another processor")
if(SYMMEM_GTEST_SOURCE)
  set(BUILD_GMOCK OFF)
  set(INSTALL_GTEST OFF)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)  # Its options take these values.
  add_subdirectory(${SYMMEM_GTEST_SOURCE} googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()

# The programs that the entries labelled sanitize or emulate run: all that such a build needs.
add_custom_target(symmem_sanitize_tests)
add_custom_target(symmem_emulate_tests)

# The same for the entries that check a build for AMD GPUs without one.
add_custom_target(symmem_hip_tests)

# symmem_add_test_program(<name> SOURCES <file>... [LIBRARIES <target>...] [INTERNAL])
#
# A GoogleTest program. It links the shared library or, with INTERNAL, the library's objects, which
# reach what the shared library hides. Add symmem_rank_main to LIBRARIES for a suite of RANK_TESTs.
function(symmem_add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "INTERNAL" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE
    ${arg_LIBRARIES} symmem_harness GTest::gtest_main $<IF:$<BOOL:${arg_INTERNAL}>,symmem_objects,symmem>)
endfunction()

# symmem_add_test_run(<name> COMMAND <program> <argument>... LABELS <label>... [TIMEOUT <seconds>])
#
# One ctest entry. Exit status 77 means skipped. Entries labelled gpu run one at a time, and under
# MPS unless they need a GPU a rank (multicast), start it themselves (cli) or do without (no-mps).
function(symmem_add_test_run name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "COMMAND;LABELS")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES
    LABELS "${arg_LABELS}" TIMEOUT ${arg_TIMEOUT} SKIP_RETURN_CODE 77)
  if("gpu" IN_LIST arg_LABELS)
    set_tests_properties(${name} PROPERTIES RESOURCE_LOCK gpu)
  endif()
  if("gpu" IN_LIST arg_LABELS AND NOT arg_LABELS MATCHES "multicast|cli|no-mps")
    set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED mps ENVIRONMENT_MODIFICATION ${use_mps})
  endif()
  foreach(label sanitize emulate)
    if(label IN_LIST arg_LABELS)
      list(GET arg_COMMAND 0 program)
      add_dependencies(symmem_${label}_tests ${program})
    endif()
  endforeach()
  if(SYMMEM_HIP AND "driver" IN_LIST arg_LABELS)
    list(GET arg_COMMAND 0 program)
    add_dependencies(symmem_hip_tests ${program})
  endif()
endfunction()

# symmem_add_pcie_runs(<suite> COMMAND <program> <argument>...)
#
# A GPU suite on the transports for PCIe, which the environment forces.
function(symmem_add_pcie_runs suite)
  set(transports host-memory host-memory host-memory pcie)
  set(accesses off off off pcie)
  set(sizes 2 4 8 3)
  foreach(transport access ranks IN ZIP_LISTS transports accesses sizes)
    set(name ${suite}-${transport}.cuda.${ranks})
    symmem_add_test_run(${name} LABELS gpu ${ARGN} --ranks=${ranks} --seed=3${ranks})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT SYMMEM_PEER_ACCESS=${access})
  endforeach()
endfunction()

# symmem_add_test(<name> SOURCES <file>... LABELS <label>... [LIBRARIES <target>...] [INTERNAL]
#                 [TIMEOUT <seconds>])
#
# The program symmem-test-<name>, and the entry <name> that runs all of it.
function(symmem_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "INTERNAL" "TIMEOUT" "SOURCES;LIBRARIES;LABELS")
  if(arg_INTERNAL)
    set(internal INTERNAL)
  endif()
  if(arg_TIMEOUT)
    set(timeout TIMEOUT ${arg_TIMEOUT})
  endif()
  symmem_add_test_program(symmem-test-${name}
    SOURCES ${arg_SOURCES} LIBRARIES ${arg_LIBRARIES} ${internal})
  symmem_add_test_run(${name} COMMAND symmem-test-${name} LABELS ${arg_LABELS} ${timeout})
endfunction()

if(SYMMEM_CUDA)
  set(use_mps CUDA_MPS_PIPE_DIRECTORY=set:${PROJECT_BINARY_DIR}/mps)
  foreach(action start stop)
    symmem_add_test_run(mps.${action} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mps ${action} LABELS mps)
    set_tests_properties(mps.${action} PROPERTIES ENVIRONMENT_MODIFICATION ${use_mps})
  endforeach()
  set_tests_properties(mps.start PROPERTIES FIXTURES_SETUP mps)
  set_tests_properties(mps.stop PROPERTIES FIXTURES_CLEANUP mps)
endif()

add_subdirectory(harness)
if(SYMMEM_HIP)
  add_subdirectory(amd)
endif()
if(SYMMEM_CLI)
  add_subdirectory(cli)
  add_subdirectory(package)
endif()
if(SYMMEM_PYTHON)
  add_subdirectory(python)
  add_subdirectory(torch)
endif()
if(SYMMEM_GPU)
  add_subdirectory(driver)
endif()
add_subdirectory(device)
add_subdirectory(workload)
add_subdirectory(conformance)
add_subdirectory(faults)
add_subdirectory(soak)
if(NOT SYMMEM_HIP)
  add_subdirectory(nccl)
endif()
add_subdirectory(islands)
add_subdirectory(statistics)
add_subdirectory(host)
add_subdirectory(models)

add_subdirectory(unit)
add_subdirectory(setup)
if(SYMMEM_CUDA)
  add_subdirectory(kernels)
endif()
