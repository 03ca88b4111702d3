// What a GPU says of itself, on hardware of several kinds.

#include <set>

#include "backend/gpu/legacy_stream.hpp"
#include "driver/cluster.hpp"

namespace symmem::test {

using substitute::calls;

TEST(Gpu, DescribesItselfWithoutMakingAContext) {
  const Cluster cluster(threads_on_gpus({0, 1}));
  const DeviceProperties& properties = cluster.gpu(1).properties();
  EXPECT_EQ(properties.uuid, "GPU-00112233-4455-6677-8899-aabbccddee01");
  EXPECT_EQ(properties.pci_address, "0000:3c:00.0");
  EXPECT_EQ(properties.architecture, "sm_90");
  EXPECT_EQ(properties.processors, 132);
  EXPECT_EQ(calls("cuDevicePrimaryCtxRetain"), 0);
}

TEST(Gpu, UnderMpsHasOnlyItsShareOfProcessors) {
  const Cluster cluster(process_per_gpu(1), {.mps_share = 16});
  EXPECT_TRUE(cluster.gpu().supports(Feature::mps).available);
  EXPECT_EQ(cluster.gpu().properties().processors, 16);
}

TEST(Gpu, TriesFabricHandlesOnceAndDoesNotBelieveTheAttribute) {
  const Cluster cluster(process_per_gpu(1));
  for (int time = 0; time < 2; ++time) {
    const Support fabric = cluster.gpu().supports(Feature::fabric_handles);
    EXPECT_FALSE(fabric.available);
    EXPECT_NE(fabric.reason.find("cuMemCreate: CUDA_ERROR_NOT_PERMITTED"), std::string::npos);
  }
  EXPECT_EQ(calls("cuMemCreate"), 1);
}

TEST(Gpu, RefusesWhatItCannotDoWithTheReason) {
  const Cluster cluster(process_per_gpu(1), {.rdma = false});
  gpu::Gpu& gpu = cluster.gpu();
  EXPECT_TRUE(
      is_error(error_of([&] { return gpu.allocate(8, MemoryKind::shareable, {.rdma = true}); }),
               ErrorCode::unsupported, {"GPUDirect RDMA"}));
  const auto memory = gpu.allocate(64 << 10, MemoryKind::shareable, {});
  EXPECT_TRUE(is_error(error_of([&] { return gpu.export_dma_buf(memory->data, memory->size); }),
                       ErrorCode::unsupported, {"dma-buf"}));
}

TEST(Gpu, AddressesAnotherGpusMemoryOnlyWithPeerAccess) {
  const Cluster cluster(threads_on_gpus({0, 1}));
  gpu::Gpu& gpu = cluster.gpu(0);
  const auto memory = cluster.gpu(1).allocate(64, MemoryKind::device, {});
  const auto check = [&] { gpu.require_addressable(memory->data, 64, "the output", {}); };
  EXPECT_TRUE(is_error(error_of(check), ErrorCode::invalid_argument, {"the output", "cuda:1"}));
  const auto scope = gpu.enter();
  gpu.driver().cuCtxEnablePeerAccess(cluster.gpu(1).context().handle, 0);
  EXPECT_FALSE(error_of(check).has_value());
}

TEST(Gpu, LoadsAKernelOnceAndLaunchesItInSixCalls) {
  const Cluster cluster(process_per_gpu(1));
  gpu::Gpu& gpu = cluster.gpu();
  gpu.select();
  const gpu::Kernel kernel = gpu.load(&gpu);
  EXPECT_EQ(kernel.architecture, 90);
  EXPECT_EQ(kernel.max_threads, 1024);
  EXPECT_EQ(kernel.parameter_bytes, 8U);
  gpu.launch(kernel, {1, 512}, &kernel, {});

  std::vector<std::string_view> made;
  substitute::sabotage([&](std::string_view call, int) {
    made.push_back(call);
    return CUDA_SUCCESS;
  });
  gpu.launch(gpu.load(&gpu), {1, 512}, &kernel, {});
  substitute::sabotage({});
  EXPECT_EQ(made,
            (std::vector<std::string_view>{"cuCtxGetId", "cuCtxGetCurrent", "cuStreamIsCapturing",
                                           "cuStreamGetId", "cuLaunchKernelEx", "cuEventRecord"}));
}

TEST(Gpu, PinnedPagesAreDistinctZeroedAndReused) {
  Cluster cluster(process_per_gpu(1));
  cluster.allow_leaks();  // The pool keeps its second slab too.
  for (int round = 0; round < 3; ++round) {
    std::set<std::shared_ptr<void>> pages;
    for (int index = 0; index < 600; ++index) {
      const std::shared_ptr<void> page = cluster.gpu().pinned_page();
      auto* bytes = static_cast<std::byte*>(page.get());
      ASSERT_TRUE(is_all(bytes, 4096, std::byte{0}));
      std::fill_n(bytes, 4096, std::byte{1});
      ASSERT_TRUE(pages.insert(page).second);
    }
  }
  EXPECT_EQ(calls("cuMemHostRegister"), 2);
  EXPECT_EQ(calls("cuMemFreeHost"), 0);
}

TEST(LegacyStream, HasTheHandlesThatCudaGivesIt) {
  EXPECT_TRUE(gpu::is_legacy_stream({}));
  EXPECT_TRUE(gpu::is_legacy_stream(CU_STREAM_LEGACY));
  EXPECT_FALSE(gpu::is_legacy_stream(CU_STREAM_PER_THREAD));
}

TEST(Process, SaysWhyItHasNoGpu) {
  substitute::reset({}, {{.gpus = {}}});
  EXPECT_TRUE(is_error(error_of([] { const gpu::Process process(substitute::lookup); }),
                       ErrorCode::unsupported, {"cuInit: CUDA_ERROR_NO_DEVICE"}));
}

}  // namespace symmem::test
