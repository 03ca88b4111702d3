# The device layer and the ways to share memory. The same cases run on the host, on a GPU, and on
# the substitute driver. Those named Local* are about one rank.

add_library(symmem_device_cases OBJECT memory.cpp sharing.cpp streams.cpp)
target_link_libraries(symmem_device_cases PRIVATE symmem_harness symmem_objects)

function(add_device_run name program)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "FILTER" "LABELS;OPTIONS")
  symmem_add_test_run(device.${name} LABELS ${arg_LABELS} TIMEOUT 120
    COMMAND ${program} --gtest_filter=${arg_FILTER} --gtest_brief=1 --timeout=10 ${arg_OPTIONS})
endfunction()

symmem_add_test_program(symmem-test-device INTERNAL LIBRARIES symmem_device_cases symmem_rank_main)
add_device_run(cpu.local symmem-test-device FILTER Local*:-LocalCuda.*
  LABELS host sanitize emulate OPTIONS --ranks=1)
foreach(as processes threads)
  add_device_run(cpu.${as} symmem-test-device FILTER Sharing.* LABELS host sanitize emulate
    OPTIONS --ranks=3 --as=${as})
endforeach()

if(NOT SYMMEM_GPU)
  return()
endif()

# The substitute has two GPUs: two ranks get multicast, and of three, two share a GPU.
symmem_add_test_program(symmem-test-device-substitute INTERNAL SOURCES on_substitute_driver.cpp
  LIBRARIES symmem_device_cases symmem_rank_main symmem_substitute_driver)
add_device_run(substitute.local symmem-test-device-substitute FILTER Local* LABELS driver
  OPTIONS --device=cuda --as=threads --ranks=1)
foreach(ranks 2 3)
  add_device_run(substitute.${ranks} symmem-test-device-substitute FILTER -Local* LABELS driver
    OPTIONS --device=cuda --as=threads --ranks=${ranks})
endforeach()
add_device_run(substitute.no-vmm symmem-test-device-substitute FILTER Sharing.* LABELS driver
  OPTIONS --device=cuda --as=threads --ranks=3)
set_tests_properties(device.substitute.no-vmm PROPERTIES ENVIRONMENT SYMMEM_VMM=0)

if(NOT SYMMEM_CUDA)
  return()
endif()

target_sources(symmem_device_cases PRIVATE cuda_sharing.cpp cuda_state.cpp switch.cpp)
target_sources(symmem-test-device PRIVATE on_installed_driver.cpp)

add_device_run(cuda.local symmem-test-device FILTER Local* LABELS gpu
  OPTIONS --device=cuda --ranks=1)
foreach(as processes threads)
  add_device_run(cuda.${as} symmem-test-device FILTER *Sharing.*:CudaState.* LABELS gpu
    OPTIONS --device=cuda --ranks=3 --as=${as})
endforeach()
add_device_run(cuda.no-vmm symmem-test-device FILTER Sharing.* LABELS gpu OPTIONS --device=cuda)
set_tests_properties(device.cuda.no-vmm PROPERTIES ENVIRONMENT SYMMEM_VMM=0)

# Not brief: GoogleTest prints why a test is skipped only in full.
foreach(suite Multicast Fabric)
  string(TOLOWER ${suite} name)
  add_device_run(cuda.${name} symmem-test-device FILTER ${suite}.* LABELS gpu multicast
    OPTIONS --device=cuda --gtest_brief=0)
  set_tests_properties(device.cuda.${name} PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests")
endforeach()
