// These tests break the substitute driver's rules on purpose, to show that it notices.

#include <gtest/gtest-spi.h>

#include "backend/gpu/driver/driver_resources.hpp"
#include "driver/cluster.hpp"

namespace symmem::test {
namespace {

constexpr std::size_t kGranule = substitute::Hardware().granularity;

class Rules : public testing::Test {
 protected:
  Cluster cluster{threads_on_gpus({0, 1}), {.multicast = true}};
  gpu::Gpu& gpu = cluster.gpu();
  const gpu::Driver& driver = gpu.driver();
  gpu::RelaxedScope scope = gpu.enter();
  gpu::DriverResources resources{gpu};
  gpu::Handle memory = resources.create_memory(kGranule, /*fabric=*/false);
  gpu::Handle object = resources.create_multicast(2, kGranule, gpu::Path::descriptor);
};

TEST_F(Rules, BindingAndMappingNeedEveryDevice) {
  driver.cuMulticastAddDevice(object, 0);
  const CUdeviceptr address = resources.reserve(kGranule, kGranule);
  EXPECT_NONFATAL_FAILURE(driver.cuMulticastBindMem.attempt(object, 0, memory, 0, kGranule, 0),
                          "blocks until all devices are added");
  EXPECT_NONFATAL_FAILURE(driver.cuMemMap.attempt(address, kGranule, 0, object, 0),
                          "blocks until all devices are added");
}

TEST_F(Rules, BoundMemoryStaysUntilItIsUnboundExactly) {
  driver.cuMulticastAddDevice(object, 0);
  driver.cuMulticastAddDevice(object, 1);
  EXPECT_NONFATAL_FAILURE(driver.cuMulticastBindMem.attempt(object, 0, memory, 0, 4096, 0),
                          "whole granules");
  resources.bind(object, 0, memory, kGranule);
  EXPECT_NONFATAL_FAILURE(driver.cuMemRelease.attempt(memory), "unbound first");
  EXPECT_NONFATAL_FAILURE(driver.cuMulticastUnbind.attempt(object, 0, kGranule, kGranule),
                          "those of a bind");
}

TEST_F(Rules, OnlyRequestedHandleTypesCanBeExported) {
  CUmemFabricHandle handle{};
  EXPECT_NONFATAL_FAILURE(
      driver.cuMemExportToShareableHandle.attempt(&handle, memory, CU_MEM_HANDLE_TYPE_FABRIC, 0),
      "requested at creation");
}

TEST_F(Rules, FreeingWhileAKernelSpinsIsCaught) {
  const auto stream = gpu.create_stream();
  const CUdeviceptr address = resources.allocate_device(8);
  const auto spinning = substitute::spin(stream->view().native());
  EXPECT_NONFATAL_FAILURE(driver.cuMemFree.attempt(address), "spinning");
}

TEST_F(Rules, LeaksAreCounted) {
  resources.reserve_and_map(kGranule, kGranule, memory);
  EXPECT_EQ(cluster.resources(),
            (substitute::ObjectCounts{{"handle", 2}, {"mapping", 1}, {"reservation", 1}}));
}

}  // namespace
}  // namespace symmem::test
