// What symmem leaves alone in a CUDA program: its current context and its graph captures.

#include <atomic>
#include <thread>

#include "backend/device.hpp"
#include "device/raw_driver.hpp"

namespace symmem::test {
namespace {

CUcontext current_context() {
  CUcontext context = nullptr;
  raw_driver().cuCtxGetCurrent(&context);
  return context;
}

/// Captures `body` in the strictest mode, and expects the capture to survive it.
template <class Body>
std::shared_ptr<CUgraph_st> capture(CUstream stream, const Body& body) {
  EXPECT_EQ(RAW_CALL(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  const auto error = error_of(body);
  CUgraph graph = nullptr;
  EXPECT_EQ(RAW_CALL(cuStreamEndCapture)(stream, &graph), CUDA_SUCCESS);
  EXPECT_FALSE(error.has_value()) << (error ? error->what() : "");
  if (graph == nullptr) return nullptr;
  return {graph, RAW_CALL(cuGraphDestroy)};
}

void use_everything(Rank& rank) {
  const Device device = rank.device();
  Group group = rank.make_group();
  const Buffer buffer = group.allocate(4096);
  const Memory memory = device.allocate(4096, MemoryKind::shareable);
  expect_shared(rank, group.rendezvous(memory.data(), 4096), memory.data());
  expect_reduces(rank, group, buffer);
  Stream stream = device.create_stream();
  Event event = device.create_event();
  stream.write_value(buffer.local<std::uint32_t>().data(), 7);
  event.record(stream);
  event.synchronize();
  EXPECT_EQ(fetch(rank, buffer.local().data(), 1), Words{7});
}

}  // namespace

RANK_TEST(CudaState, WorksWithNoCurrentContextAndLeavesNone) {
  CUcontext selected = current_context();
  EXPECT_NE(selected, nullptr);
  raw_driver().cuCtxSetCurrent(nullptr);
  use_everything(rank);
  EXPECT_EQ(current_context(), nullptr);
  rank.device().select();
  EXPECT_EQ(current_context(), selected);
}

RANK_TEST(CudaState, WorksWhileAnotherGpuIsCurrent) {
  const int count = Device::count(DeviceKind::cuda);
  if (count < 2) GTEST_SKIP() << "this needs two GPUs";
  Device::cuda((rank.device().ordinal() + 1) % count).select();
  CUcontext other = current_context();
  use_everything(rank);
  EXPECT_EQ(current_context(), other);
  rank.device().select();
}

// `cudaMemGetInfo` sees other processes too, so the allocations are large.
RANK_TEST(LocalCuda, DroppedMemoryGoesBackWhileAKernelRuns) {
  if (!kernels_run()) GTEST_SKIP() << "the substitute does not count free memory";
  constexpr std::size_t kLarge = std::size_t{2} << 30;
  const auto free_bytes = [] {
    std::size_t free = 0;
    std::size_t total = 0;
    EXPECT_EQ(RAW_CALL(cuMemGetInfo)(&free, &total), CUDA_SUCCESS);
    return free;
  };
  const Memory gate = rank.device().allocate(4, MemoryKind::pinned_host);
  std::uint32_t& open = *static_cast<std::uint32_t*>(gate.data());
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::shareable}) {
    std::optional<Memory> memory = rank.device().allocate(kLarge, kind);
    const std::size_t before = free_bytes();
    open = 0;
    rank.stream().wait_value(&open, 1);
    memory.reset();
    rank.stream().wait_value(&open, 2);
    std::atomic_ref(open).store(1);
    for (int turn = 0; turn < 2000 && free_bytes() < before + kLarge / 2; ++turn) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    EXPECT_GE(free_bytes(), before + kLarge / 2) << "kind " << static_cast<int>(kind);
    std::atomic_ref(open).store(2);
    rank.stream().synchronize();
  }
}

RANK_TEST(CudaState, SetUpDuringACaptureIsRefusedAndTheCaptureSurvives) {
  Group& group = rank.group();
  const Memory memory = rank.device().allocate(4096, MemoryKind::shareable);
  const auto set_up = [&] {
    EXPECT_TRUE(is_error(error_of([&] { return group.allocate(4096); }),
                         ErrorCode::invalid_argument, {"allocate", "capture"}));
    EXPECT_TRUE(is_error(error_of([&] { return group.rendezvous(memory.data(), 4096); }),
                         ErrorCode::invalid_argument, {"rendezvous", "capture"}));
  };
  CUstream blocking = nullptr;
  raw_driver().cuStreamCreate(&blocking, CU_STREAM_DEFAULT);
  for (CUstream stream : {rank.stream().native(), blocking}) {
    rank.meet();
    capture(stream, set_up);
  }
  raw_driver().cuStreamDestroy(blocking);
  rank.meet();
  expect_shared(rank, group.rendezvous(memory.data(), 4096), memory.data());
}

// CUDA gives no way to notice this capture, so set-up must do it no harm.
RANK_TEST(CudaState, SetUpBesideAnUnknownStreamsCaptureWorks) {
  Group& group = rank.group();
  CUstream stream = nullptr;
  raw_driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  std::optional<Buffer> buffer;
  capture(stream, [&] { buffer = group.allocate(4096); });
  raw_driver().cuStreamDestroy(stream);
  rank.meet();
  if (buffer) expect_shared(rank, *buffer, buffer->local().data());
}

RANK_TEST(LocalCuda, ReleasesDuringACaptureLeaveItValid) {
  const Device device = rank.device();
  std::vector<Memory> dropped{device.allocate(4096), device.allocate(4096, MemoryKind::shareable),
                              device.allocate(4096, MemoryKind::pinned_host),
                              device.allocate(4096, MemoryKind::device, {.stream = rank.stream()})};
  device.fill(dropped[0].data(), 1, 4096, rank.stream());
  rank.stream().synchronize();
  capture(rank.stream().native(), [&] {
    dropped.clear();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));  // For the reaper to act.
  });
}

RANK_TEST(LocalCuda, StreamWorkReplaysInAGraph) {
  if (!kernels_run()) GTEST_SKIP() << "the substitute driver replays no graphs";
  const Memory memory = rank.device().allocate(4);
  auto* word = static_cast<std::uint32_t*>(memory.data());
  Stream& stream = rank.stream();
  std::atomic<int> calls = 0;
  const auto graph = capture(stream.native(), [&] {
    stream.write_value(word, 5);
    stream.wait_value(word, 5, {.timeout = std::chrono::seconds(1)});
    stream.enqueue([&calls] { ++calls; });
  });
  CUgraphExec executable = nullptr;
  ASSERT_EQ(RAW_CALL(cuGraphInstantiateWithFlags)(&executable, graph.get(), 0), CUDA_SUCCESS);
  for (int replay = 1; replay <= 3; ++replay) {
    store(rank, word, {0});
    EXPECT_EQ(RAW_CALL(cuGraphLaunch)(executable, stream.native()), CUDA_SUCCESS);
    EXPECT_EQ(fetch(rank, word, 1), Words{5});
    EXPECT_EQ(calls, replay);
  }
  EXPECT_EQ(RAW_CALL(cuGraphExecDestroy)(executable), CUDA_SUCCESS);
}

RANK_TEST(LocalCuda, KnowsWhatItCanAddressEvenDuringACapture) {
  backend::Device& device = backend::cuda_device(rank.device().ordinal());
  int pageable = 0;
  raw_driver().cuDeviceGetAttribute(&pageable, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS,
                                    device.ordinal());
  std::vector<Memory> good;
  for (const MemoryKind kind :
       {MemoryKind::device, MemoryKind::pinned_host, MemoryKind::managed, MemoryKind::shareable}) {
    good.push_back(rank.device().allocate(4096, kind));
  }
  good.push_back(rank.device().allocate(4096, MemoryKind::device, {.stream = rank.stream()}));
  const Words plain(16);
  const auto check = [&](const void* data, std::size_t bytes) {
    return error_of([&] { device.require_addressable(data, bytes, "the input", rank.stream()); });
  };

  capture(rank.stream().native(), [&] {
    for (const Memory& memory : good) EXPECT_FALSE(check(at(memory, 8), 4088).has_value());
    EXPECT_TRUE(is_error(check(good[0].data(), std::size_t{1} << 50), ErrorCode::invalid_argument,
                         {"the input", "past the end"}));
    // The address might be one that the graph itself allocates.
    EXPECT_FALSE(check(plain.data(), 64).has_value());
  });
  EXPECT_EQ(check(plain.data(), 64).has_value(), pageable == 0);
}

}  // namespace symmem::test
