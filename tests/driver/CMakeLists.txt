# The CUDA back end's set-up and teardown, against a substitute driver. These need no GPU.

add_library(symmem_substitute_driver STATIC
  substitute/devices.cpp substitute/functions.cpp substitute/graphs.cpp substitute/memory.cpp
  substitute/multicast.cpp substitute/nvml.cpp substitute/streams.cpp substitute/virtual_memory.cpp
  substitute/probes.cpp substitute/work.cpp substitute/world.cpp)
target_link_libraries(symmem_substitute_driver PRIVATE symmem_harness CUDA::toolkit)

symmem_add_test(driver INTERNAL LABELS driver LIBRARIES symmem_substitute_driver
  SOURCES calls.cpp captured_operands.cpp cluster.cpp contexts.cpp device.cpp fabrics.cpp
          failures.cpp holds.cpp link_proof.cpp multicast.cpp pcie_groups.cpp reaper.cpp rules.cpp
          sharing.cpp suspension.cpp topologies.cpp user_kernels.cpp)

# It takes the process's one driver table, so that it can use the public API.
symmem_add_test(driver-capture INTERNAL LABELS driver LIBRARIES symmem_substitute_driver
  SOURCES capture_scopes.cpp routers.cpp)
