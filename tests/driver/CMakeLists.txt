# The GPU back end's set-up and teardown, against a substitute driver. These need no GPU.

add_library(symmem_substitute_driver STATIC
  substitute/devices.cpp substitute/graphs.cpp substitute/memory.cpp substitute/probes.cpp
  substitute/streams.cpp substitute/virtual_memory.cpp substitute/work.cpp substitute/world.cpp)

symmem_add_test_program(symmem-test-driver INTERNAL LIBRARIES symmem_substitute_driver
  SOURCES calls.cpp captured_operands.cpp cluster.cpp failures.cpp holds.cpp link_proof.cpp
          pcie_groups.cpp reaper.cpp self_test.cpp sharing.cpp)

# It takes the process's one driver table, so that it can use the public API.
symmem_add_test(driver-capture INTERNAL LABELS driver LIBRARIES symmem_substitute_driver
  SOURCES capture_scopes.cpp routers.cpp)

if(SYMMEM_CUDA)
  target_sources(symmem_substitute_driver PRIVATE
    substitute/nvidia/devices.cpp substitute/nvidia/front.cpp substitute/nvidia/functions.cpp
    substitute/nvidia/memory.cpp substitute/nvidia/multicast.cpp substitute/nvidia/nvml.cpp)
  target_link_libraries(symmem_substitute_driver PRIVATE symmem_harness CUDA::toolkit)
  target_sources(symmem-test-driver PRIVATE
    nvidia/contexts.cpp nvidia/device.cpp nvidia/fabrics.cpp nvidia/multicast.cpp nvidia/rules.cpp
    nvidia/sharing.cpp nvidia/suspension.cpp nvidia/topologies.cpp nvidia/user_kernels.cpp)
  symmem_add_test_run(driver COMMAND symmem-test-driver LABELS driver)
  return()
endif()

target_sources(symmem_substitute_driver PRIVATE
  substitute/amd/devices.cpp substitute/amd/front.cpp substitute/amd/memory.cpp)
target_link_libraries(symmem_substitute_driver PRIVATE symmem_harness symmem_hip)
target_sources(symmem-test-driver PRIVATE amd/device.cpp amd/memory.cpp)

# One version for each way in which HIP imports a descriptor. What shares no memory runs once.
symmem_add_test_run(driver.rocm-7.1 COMMAND symmem-test-driver LABELS driver)
symmem_add_test_run(driver.rocm-7.0 LABELS driver
  COMMAND symmem-test-driver --gtest_filter=-SelfTestOnHost.*:Reaping.*:Hold*)
set_tests_properties(driver.rocm-7.0 PROPERTIES ENVIRONMENT SUBSTITUTE_ROCM=7.0)
