// Ordinary memory in graphs that are captured within a `CaptureScope`.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>

#include <symmem/device/detail/workspace.hpp>

#include "conformance/conformance.hpp"
#include "runtime/group.hpp"
#include "workload/cuda.hpp"

namespace symmem::test {
namespace {

GroupHandle::Internal internals_of(Group& group) {
  return runtime::Group::of(group).engine().handle().internal;
}

/// Collective. Whether `run`, which waits for its calls, wrote to any rank's staging.
bool uses_staging(Rank& rank, Group& group, const std::function<void()>& run) {
  constexpr std::uint8_t kMark = 0x5A;
  const GroupHandle::Internal internals = internals_of(group);
  std::byte* staging = internals.staging != nullptr
                           ? internals.staging + group.rank() * kStagingBytes
                           : reinterpret_cast<detail::Workspace*>(internals.flags)->staging;
  std::vector<std::uint8_t> found(sizeof(detail::Workspace::staging));
  rank.meet();
  rank.device().fill(staging, kMark, found.size(), rank.stream());
  rank.stream().synchronize();
  rank.meet();
  run();
  rank.meet();
  rank.device().copy(found.data(), staging, found.size(), rank.stream());
  rank.stream().synchronize();
  const bool written = found != std::vector(found.size(), kMark);
  return std::ranges::count(rank.gather(written ? 1 : 0), 1) != 0;
}

/// Replays a graph of the bench's `cases` on new data.
void check_replay(Bench& bench, std::vector<Case>& cases, const Graph& graph) {
  for (Case& call : cases) call.phase += 37;
  bench.prepare(cases);
  graph.replay();
  EXPECT_TRUE(bench.check());
}

/// Whether a scope can share all the memory that the call would stage.
bool avoids_staging(const Case& call) {
  // These hand their sums on through staging, on any memory.
  const bool gathers = call.kind == Kind::reduce || call.kind == Kind::all_reduce_rms_norm;
  return call.kernel == "one_shot_bulk" || (call.kernel == "two_shot_bulk" && !gathers);
}

RANK_TEST(CudaCapture, UsesOrdinaryOperandsInPlaceOnceTheScopeHasEnded) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  if (is_over_pcie(topology_of(rank.group()))) GTEST_SKIP() << kNeedsInPlace;
  if (rank.size() == 1) GTEST_SKIP() << "it needs a peer";
  Bench& bench = bench_of(rank);
  std::vector<Case> cases = every_kernel(bench.group(), 96 * kKiB, Placement::ordinary);
  std::erase_if(cases, std::not_fn(avoids_staging));
  bench.prepare(cases);

  CaptureScope scope(bench.group());
  const Graph graph(rank, rank.stream(), [&] { bench.issue_all(); });
  const auto replay = [&] { check_replay(bench, cases, graph); };
  EXPECT_TRUE(uses_staging(rank, bench.group(), replay));
  const CaptureReport report = scope.end();
  EXPECT_GE(report.shared, cases.size()) << report.reason;
  EXPECT_FALSE(uses_staging(rank, bench.group(), replay));
}

RANK_TEST(CudaCapture, OfEveryKernelWhereverItsOperandsLie) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  Bench& bench = bench_of(rank, Tuning::jittery);
  for (const Placement placement : {Placement::ordinary, Placement::inward, Placement::mixed}) {
    for (const bool in_place : {false, true}) {
      std::vector<Case> cases = every_kernel(bench.group(), 32 * kKiB, placement);
      for (Case& call : cases) {
        call.in_place = in_place;
        call.scribble = !in_place;
      }
      bench.prepare(cases);
      CaptureScope scope(bench.group());
      const Graph graph(rank, rank.stream(), [&] { bench.issue_all(); });
      check_replay(bench, cases, graph);
      scope.end();
      for (int replay = 0; replay < 2; ++replay) check_replay(bench, cases, graph);
      rank.meet();
    }
  }
}

RANK_TEST(CudaCapture, OfRandomCalls) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  Bench& bench = bench_of(rank, Tuning::jittery);
  Random random = shared_random('c');
  for (std::size_t round = 0; round < effort(10); ++round) {
    std::vector<Case> cases = random_cases(random, bench.group(), 24, 48 * kKiB);
    for (Case& call : cases) {
      call.placement = Placement::ordinary;
      // Its counts change from replay to replay, so its operands need room to spare.
      if (call.kind == Kind::all_to_all_uneven) call.uneven = false;
    }
    bench.prepare(cases);
    CaptureScope scope(bench.group());
    const Graph graph(rank, rank.stream(), [&] { bench.issue_all(); });
    scope.end();
    check_replay(bench, cases, graph);
    rank.meet();
  }
}

// The cases are the same call on the same data, each with operands of its own.
RANK_TEST(CudaCapture, RanksMayReplayDifferentGraphsOrCallEagerly) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  Bench& bench = bench_of(rank);
  const Case call{.kernel = "two_shot_bulk", .count = 50'000, .placement = Placement::ordinary};
  const std::array cases{call, call, call};
  bench.prepare(cases);
  CaptureScope scope(bench.group());
  const Graph first(rank, rank.stream(), [&] { bench.issue(0); });
  const Graph second(rank, rank.stream(), [&] { bench.issue(1); });
  scope.end();

  const auto take_turns = [&] {
    for (int turn = 0; turn < 3; ++turn) {
      const int way = (turn + rank.index()) % 3;
      way == 2 ? bench.issue(2) : (way == 0 ? first : second).replay();
    }
    EXPECT_TRUE(bench.check());
  };
  EXPECT_TRUE(uses_staging(rank, bench.group(), take_turns) || rank.size() == 1);
}

RANK_TEST(CudaCapture, MayEndWhileReplaysAreQueued) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  Bench& bench = bench_of(rank);
  const std::array cases{
      Case{.kernel = "two_shot_bulk", .count = 200'000, .placement = Placement::ordinary}};
  for (std::size_t round = 0; round < effort(4); ++round) {
    bench.prepare(cases);
    CaptureScope scope(bench.group());
    const Graph graph(rank, rank.stream(), [&] {
      for (int call = 0; call < 50; ++call) bench.issue(0);
    });
    for (int replay = 0; replay < 20; ++replay) graph.replay();
    scope.end();
    graph.replay();
    EXPECT_TRUE(bench.check());
    rank.meet();
  }
}

RANK_TEST(CudaCapture, MayEndWhileAnotherThreadReplays) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  if (is_over_pcie(topology_of(rank.group()))) GTEST_SKIP() << kNeedsInPlace;
  if (rank.layout().as == As::threads) GTEST_SKIP() << "it needs a process for each rank";
  Bench& bench = bench_of(rank);
  const std::array cases{
      Case{.kernel = "two_shot_bulk", .count = 200'000, .placement = Placement::ordinary}};
  for (std::size_t round = 0; round < effort(8); ++round) {
    bench.prepare(cases);
    CaptureScope scope(bench.group());
    const Graph graph(rank, rank.stream(), [&] {
      for (int call = 0; call < 20; ++call) bench.issue(0);
    });
    std::atomic<bool> ended = false;
    std::jthread replays([&] {
      rank.device().select();
      // The ranks stop after the same replay.
      while (std::ranges::min(rank.gather(ended ? 1 : 0)) == 0) {
        graph.replay();
        if (error_of([&] { bench.group().synchronize(rank.stream()); })) ended = true;
      }
    });
    EXPECT_FALSE(error_of([&] { return scope.end(); }));
    ended = true;
    replays.join();
    ASSERT_TRUE(bench.check());
    rank.meet();
  }
}

// One rank is put back to where it has filled its rows, but has yet to tell its kernels so.
RANK_TEST(CudaCapture, StagesUntilEveryRankHasEndedTheScope) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  if (is_over_pcie(topology_of(rank.group()))) GTEST_SKIP() << kNeedsInPlace;
  if (rank.size() == 1) GTEST_SKIP() << "it needs a peer";
  Bench& bench = bench_of(rank);
  std::vector<Case> cases = every_kernel(bench.group(), 96 * kKiB, Placement::ordinary);
  std::erase_if(cases, std::not_fn(avoids_staging));
  bench.prepare(cases);
  CaptureScope scope(bench.group());
  const Graph graph(rank, rank.stream(), [&] { bench.issue_all(); });
  scope.end();

  if (rank.index() == 1) {
    rank.device().fill(&internals_of(bench.group()).state->ended_scope, 0,
                       sizeof(detail::GroupState::ended_scope), rank.stream());
  }
  EXPECT_TRUE(uses_staging(rank, bench.group(), [&] { check_replay(bench, cases, graph); }));
}

RANK_TEST(CudaCapture, CannotEndInsideACapture) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  if (is_over_pcie(topology_of(rank.group()))) GTEST_SKIP() << kNeedsInPlace;
  if (rank.layout().as == As::threads) GTEST_SKIP() << "it needs a process for each rank";
  Bench& bench = bench_of(rank);
  const Case call{.kernel = "two_shot_bulk", .count = 50'000, .placement = Placement::ordinary};
  bench.prepare({&call, 1});
  cudaStream_t stream = nullptr;  // One that symmem knows nothing of, as a framework's.
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CaptureScope scope(bench.group());
  bench.issue(0, {stream});
  EXPECT_TRUE(is_error(error_of([&] { return scope.end(); }), ErrorCode::invalid_argument,
                       {"must go around"}));
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) check_cuda(cudaGraphDestroy(graph));
  cudaGetLastError();  // CUDA may have given up on the capture.
  check_cuda(cudaStreamDestroy(stream));
  EXPECT_TRUE(bench.run(call));
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define DRIVER(call) reinterpret_cast<decltype(&call)>(driver_entry(#call))

void* driver_entry(const char* name) {
  void* entry = nullptr;
#if CUDART_VERSION >= 12050
  check_cuda(cudaGetDriverEntryPointByVersion(name, &entry, 12040, cudaEnableDefault, nullptr));
#else
  check_cuda(cudaGetDriverEntryPoint(name, &entry, cudaEnableDefault, nullptr));
#endif
  return entry;
}

/// Virtual memory as an allocator maps it: equal allocations at the start of one reservation.
class Heap {
 public:
  struct Shape {
    std::size_t allocations;
    std::size_t allocation_bytes;
    std::size_t reserved_bytes;
    CUmemAllocationHandleType handles = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  };

  Heap(Device device, const Shape& shape) : shape_(shape) {
    properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties_.location.id = device.ordinal();
    properties_.requestedHandleTypes = shape.handles;
    check_cuda(DRIVER(cuMemAddressReserve)(&base_, shape.reserved_bytes, 0, 0, 0));
    map();
  }
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;

  ~Heap() {
    unmap();
    DRIVER(cuMemAddressFree)(base_, shape_.reserved_bytes);
  }

  [[nodiscard]] std::byte* data() const { return reinterpret_cast<std::byte*>(base_); }

  void map() {
    const std::size_t bytes = shape_.allocation_bytes;
    for (std::size_t index = 0; index < shape_.allocations; ++index) {
      CUmemGenericAllocationHandle handle = 0;
      check_cuda(DRIVER(cuMemCreate)(&handle, bytes, &properties_, 0));
      check_cuda(DRIVER(cuMemMap)(base_ + index * bytes, bytes, 0, handle, 0));
      handles_.push_back(handle);
    }
    const CUmemAccessDesc access{properties_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    check_cuda(DRIVER(cuMemSetAccess)(base_, shape_.allocations * bytes, &access, 1));
  }

  void unmap() {
    for (; !handles_.empty(); handles_.pop_back()) {
      const std::size_t bytes = shape_.allocation_bytes;
      DRIVER(cuMemUnmap)(base_ + (handles_.size() - 1) * bytes, bytes);
      DRIVER(cuMemRelease)(handles_.back());
    }
  }

 private:
  Shape shape_;
  CUmemAllocationProp properties_{};
  CUdeviceptr base_ = 0;
  std::vector<CUmemGenericAllocationHandle> handles_;
};

/// A graph of one sum, from the first `kBytes` at `memory` into the next, made in a scope.
class CapturedSum {
 public:
  static constexpr std::size_t kBytes = 3 * kMiB;

  /// Collective.
  CapturedSum(Rank& rank, void* memory, bool stays_mapped = true)
      : rank_(rank), input_(static_cast<std::uint32_t*>(memory)), output_(input_ + kCount) {
    CaptureScope scope(group_);
    graph_.emplace(rank, rank.stream(), [&] {
      group_.all_reduce({input_, kCount, DataType::uint32}, {output_, kCount, DataType::uint32},
                        {.stream = rank.stream(), .kernel = "two_shot_bulk"});
    });
    if (stays_mapped) scope.add_heap(memory, 2 * kBytes);
    report = scope.end();
  }

  /// Collective. Checks a replay on new data, and returns whether it was staged.
  bool replay_is_staged() {
    ++replays_;
    std::vector<std::uint32_t> values(2 * kCount, 0xDEAD'BEEF);
    std::vector<std::uint32_t> expected(kCount);
    for (int peer = 0; peer < rank_.size(); ++peer) {
      Random random(replays_, peer);
      for (std::size_t index = 0; index < kCount; ++index) {
        const std::uint32_t value = random.below(1U << 31);
        expected[index] += value;
        if (peer == rank_.index()) values[index] = value;
      }
    }
    rank_.device().copy(input_, values.data(), 2 * kBytes, rank_.stream());
    const bool staged = uses_staging(rank_, group_, [&] {
      graph_->replay();
      group_.synchronize(rank_.stream());
    });
    values.resize(kCount);
    rank_.device().copy(values.data(), output_, kBytes, rank_.stream());
    rank_.stream().synchronize();
    EXPECT_TRUE(values == expected);
    rank_.meet();
    return staged;
  }

  CaptureReport report;

 private:
  static constexpr std::size_t kCount = kBytes / sizeof(std::uint32_t);

  Rank& rank_;
  Group& group_ = rank_.group();
  std::uint32_t* input_;
  std::uint32_t* output_;
  std::optional<Graph> graph_;
  int replays_ = 0;
};

RANK_TEST(CudaCapture, SharesOperandsThatSpanAllocationsOfVirtualMemory) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  if (is_over_pcie(topology_of(rank.group()))) GTEST_SKIP() << kNeedsInPlace;
  const Heap heap(rank.device(), {6, 2 * kMiB, 64 * kMiB});
  CapturedSum sum(rank, heap.data() + (1 + rank.index() % 8) * 700 * kKiB);
  EXPECT_EQ(sum.report.shared, 2U) << sum.report.reason;
  EXPECT_FALSE(sum.replay_is_staged());
}

RANK_TEST(CudaCapture, StagesWhatOneRankCannotShare) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  if (is_over_pcie(topology_of(rank.group()))) GTEST_SKIP() << kNeedsInPlace;
  constexpr std::size_t kBytes = 2 * CapturedSum::kBytes;
  const Device device = rank.device();
  const Memory good = device.allocate(kBytes);
  const Memory pinned = device.allocate(kBytes, MemoryKind::pinned_host);
  const Memory pooled = device.allocate(kBytes, MemoryKind::device, {.stream = rank.stream()});
  const Heap unexportable(device, {3, 2 * kMiB, 64 * kMiB, CU_MEM_HANDLE_TYPE_NONE});
  for (void* bad : std::array<void*, 3>{pinned.data(), pooled.data(), unexportable.data()}) {
    CapturedSum sum(rank, rank.index() == rank.size() - 1 ? bad : good.data());
    EXPECT_EQ(sum.report.staged, 2U);
    EXPECT_NE(sum.report.reason.find("cannot share"), std::string::npos) << sum.report.reason;
    EXPECT_TRUE(sum.replay_is_staged() || rank.size() == 1);
  }
}

RANK_TEST(CudaCapture, SurvivesAnEnginesSleep) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  if (is_over_pcie(topology_of(rank.group()))) GTEST_SKIP() << kNeedsInPlace;
  for (const std::size_t reserved : {6 * kMiB, 64 * kMiB}) {
    Heap heap(rank.device(), {1, 6 * kMiB, reserved});
    CapturedSum sum(rank, heap.data(), /*stays_mapped=*/false);
    EXPECT_NE(sum.report.reason.find("sleep mode"), std::string::npos) << sum.report.reason;
    sum.replay_is_staged();
    heap.unmap();
    heap.map();
    sum.replay_is_staged();
  }
}

RANK_TEST(CudaCapture, GivesMemoryBackWithItsGraphs) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  if (is_over_pcie(topology_of(rank.group()))) GTEST_SKIP() << kNeedsInPlace;
  constexpr std::size_t kBytes = 256 * kMiB;
  rank.group();
  for (const bool is_virtual : {false, true}) {
    rank.meet();
    const std::size_t before = used_gpu_memory();
    rank.meet();
    std::optional<Heap> heap;
    void* memory = nullptr;
    if (is_virtual) {
      memory = heap.emplace(rank.device(), Heap::Shape{1, kBytes, 2 * kBytes}).data();
    } else {
      check_cuda(cudaMalloc(&memory, kBytes));
    }
    {
      CapturedSum sum(rank, memory);
      EXPECT_FALSE(sum.replay_is_staged());
      is_virtual ? heap.reset() : check_cuda(cudaFree(memory));  // Before the peers' graphs go.
      rank.meet();
    }
    // The driver tells of a graph's end on a thread of its own.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
    while (used_gpu_memory() > before + kBytes / 2 && std::chrono::steady_clock::now() < deadline) {
      if (!is_virtual) rank.device().synchronize();  // Legacy IPC is closed only then.
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    EXPECT_LE(used_gpu_memory(), before + kBytes / 2);
    rank.meet();
  }
}

}  // namespace
}  // namespace symmem::test
