// HIP's rules for memory: that symmem keeps them, and that the substitute notices a breach.

#include <gtest/gtest-spi.h>
#include <unistd.h>

#include <thread>

#include "backend/gpu/driver/driver_resources.hpp"
#include "backend/scratch.hpp"
#include "driver/cluster.hpp"

namespace symmem::test::amd_memory {
namespace {

using substitute::calls;

constexpr std::size_t kGranule = substitute::Hardware().granularity;

TEST(AmdMemory, ScratchIsUncachedOnEveryRuntimeAndBuffersAreNot) {
  for (const std::string_view rocm : {"6.4", "7.0", "7.1"}) {
    Cluster(process_per_gpu(2), {.rocm = rocm}).run([&](Member& member) {
      const auto mapper = member.make_mapper();
      const backend::Window scratch = mapper->allocate_scratch(member.team, {kBytes});
      const backend::Window buffer = mapper->allocate(member.team, kBytes, false);
      for (int peer = 0; peer < member.size; ++peer) {
        EXPECT_TRUE(substitute::is_uncached(scratch.peers[peer])) << rocm;
        EXPECT_FALSE(substitute::is_uncached(buffer.peers[peer])) << rocm;
      }
      EXPECT_EQ(scratch.stride != 0, rocm == "7.1");
      EXPECT_NE(buffer.stride, 0U);
      member.expect_shared(scratch, kBytes);
    });
  }
}

TEST(AmdMemory, IsExportedOnceForAnyNumberOfGroups) {
  Cluster cluster(process_per_gpu(2));
  cluster.run([](Member& member) {
    const auto memory = member.gpu.allocate(kBytes, MemoryKind::shareable, {});
    for (int group = 0; group < 3; ++group)
      member.expect_shared(member.make_mapper()->map(member.team, memory->data, kBytes, false),
                           kBytes);
  });
  EXPECT_EQ(calls("cuMemExportToShareableHandle"), 2);
  EXPECT_EQ(calls("cuMemImportFromShareableHandle"), 6);
}

TEST(AmdMemory, TheProgramsOwnVirtualMemoryIsRefused) {
  Cluster(process_per_gpu(1)).run([](Member& member) {
    const auto mapper = member.make_mapper();
    const auto scope = member.gpu.enter();
    hipMemAllocationProp properties{};
    properties.type = hipMemAllocationTypePinned;
    properties.requestedHandleType = hipMemHandleTypePosixFileDescriptor;
    properties.location.type = hipMemLocationTypeDevice;
    gpu::Handle theirs = nullptr;
    member.gpu.driver().cuMemCreate(&theirs, kGranule, &properties, 0);
    gpu::DriverResources program(member.gpu);
    const std::byte* data = gpu::byte_pointer(program.reserve_and_map(kGranule, kGranule, theirs));
    member.gpu.driver().cuMemRelease(theirs);
    EXPECT_TRUE(is_error(error_of([&] { return mapper->identify(data, 8); }),
                         ErrorCode::invalid_argument,
                         {"only if symmem allocated it", "shareable"}));
  });
}

TEST(AmdMemory, IsUnmappedOnlyOnceTheGpuIsIdle) {
  const Cluster cluster(process_per_gpu(1));
  gpu::Gpu& gpu = cluster.gpu();
  auto stream = gpu.create_stream();
  {
    const auto replay = substitute::spin(stream->view().native());
    gpu.allocate(kBytes, MemoryKind::shareable, {});
    stream.reset();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    EXPECT_EQ(calls("cuMemUnmap") + calls("cuStreamDestroy"), 0);
  }
  gpu.synchronize();
  EXPECT_EQ(cluster.resources(), substitute::ObjectCounts());
}

TEST(AmdMemory, WhatAwaitsReleaseIsBoundedWithoutASynchronize) {
  Cluster(process_per_gpu(2), {.memory_bytes = 512 << 20}).run([](Member& member) {
    const auto mapper = member.make_mapper();
    for (int round = 0; round < 40; ++round) mapper->allocate(member.team, 32 << 20, false);
  });
}

class HipRules : public testing::TestWithParam<std::string_view> {
 protected:
  Cluster cluster{process_per_gpu(1), {.rocm = GetParam()}};
  gpu::Gpu& gpu = cluster.gpu();
  const gpu::Driver& driver = gpu.driver();
  gpu::DriverResources resources{gpu};
  gpu::Handle memory = resources.create_memory(kGranule, /*fabric=*/false);
  gpu::ShareableHandle exported = export_handle(gpu, memory, gpu::Path::descriptor);
  int descriptor = exported.descriptor->get();
};

TEST_P(HipRules, BreachesAreCaught) {
  constexpr auto kType = hipMemHandleTypePosixFileDescriptor;
  void* wrong =
      GetParam() == "7.0" ? static_cast<void*>(gpu::byte_pointer(descriptor)) : &descriptor;
  gpu::Handle imported = nullptr;
  EXPECT_NONFATAL_FAILURE(driver.cuMemImportFromShareableHandle.attempt(&imported, wrong, kType),
                          "a pointer to the descriptor");
  EXPECT_NONFATAL_FAILURE(
      driver.cuMemExportToShareableHandle.attempt(&descriptor, memory, kType, 0), "only once");

  imported =
      resources.import_handle({.descriptor = std::make_shared<os::Descriptor>(::dup(descriptor))});
  EXPECT_NONFATAL_FAILURE(
      error_of([&] { return resources.reserve_and_map(kGranule, kGranule, imported); }),
      "stay open");

  int device = 0;
  EXPECT_NE(
      driver.hipPointerGetAttribute.function(&device, HIP_POINTER_ATTRIBUTE_BUFFER_ID, &device),
      hipSuccess);
  EXPECT_NONFATAL_FAILURE(driver.hipGetDevice(&device), "hipGetLastError");
}

INSTANTIATE_TEST_SUITE_P(Rocm, HipRules, testing::Values("7.0", "7.1"));

}  // namespace
}  // namespace symmem::test::amd_memory
