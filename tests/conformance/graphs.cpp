// What only CUDA has: graphs, the default stream and a current device.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <thread>

#include "conformance/conformance.hpp"
#include "harness/background.hpp"
#include "workload/crowding.hpp"
#include "workload/cuda.hpp"

namespace symmem::test {
namespace {

/// Captures `captured`, then replays it on new data among a changing number of eager calls.
void check_replays(Rank& rank, Bench& bench, std::vector<Case> captured, std::size_t replays) {
  bench.prepare(captured);
  const Graph graph(rank, rank.stream(), [&] { bench.issue_all(); });

  Random random = shared_random(captured.size());
  for (std::size_t replay = 0; replay < replays; ++replay) {
    for (Case& call : captured) call.phase += 1 + random.below(1000U);
    std::vector<Case> cases = captured;
    for (const Case& eager : random_cases(random, bench.group(), random.below(4U), 8 * kKiB)) {
      cases.push_back(eager);
    }
    bench.prepare(cases);
    const std::size_t turn = captured.size() + random.below(cases.size() - captured.size() + 1);
    for (std::size_t number = captured.size(); number < turn; ++number) bench.issue(number);
    graph.replay();
    for (std::size_t number = turn; number < cases.size(); ++number) bench.issue(number);
    ASSERT_TRUE(bench.check()) << "in replay " << replay;
  }
  rank.meet();
}

// An odd number of calls would show a buffer's parity frozen at capture.
RANK_TEST(CudaGraph, OfOneAndOfThreeCalls) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  const Case tiny{.algorithm = Algorithm::one_shot, .count = 100};
  const Case medium{.algorithm = Algorithm::two_shot, .count = 20'000, .in_place = true};
  const Case staged{.count = 200'000, .placement = Placement::ordinary};
  check_replays(rank, bench_of(rank), {tiny}, 100);
  check_replays(rank, bench_of(rank), {medium}, 20);
  check_replays(rank, bench_of(rank), {staged, tiny, medium}, 100);
}

RANK_TEST(CudaGraph, OfEveryCallAndKernel) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  Bench& bench = bench_of(rank);
  for (const Placement placement : {Placement::symmetric, Placement::ordinary}) {
    check_replays(rank, bench, every_kernel(bench.group(), 16 * kKiB, placement), 5);
  }
}

// The host's lists are gone by the time of the replay.
RANK_TEST(CudaGraph, KeepsItsOwnCopyOfCountsAndBatches) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  const auto messages = static_cast<std::size_t>(200 / rank.size());
  check_replays(rank, bench_of(rank),
                {{.kind = Kind::all_gather, .count = 999, .uneven = true, .seed = 1},
                 {.kind = Kind::reduce_scatter, .count = 999, .rows = 3, .uneven = true, .seed = 2},
                 {.kind = Kind::send_recv, .count = 99, .rows = messages, .uneven = true}},
                5);
}

RANK_TEST(CudaGraph, SetUpDuringCaptureIsRefusedAndTheCaptureSurvives) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  if (rank.layout().as == As::threads) GTEST_SKIP() << "it needs a process for each rank";
  Bench& bench = bench_of(rank);
  Group& group = bench.group();
  const Memory memory = rank.device().allocate(kKiB, MemoryKind::shareable);
  bench.prepare(std::array{Case{.count = 100}, Case{.count = 200}});

  const Graph graph(rank, rank.stream(), [&] {
    const auto refused = [](const auto& call) {
      return is_error(error_of(call), ErrorCode::invalid_argument, {"captur"});
    };
    bench.issue(0);
    EXPECT_TRUE(refused([&] { return group.allocate(kKiB); }));
    EXPECT_TRUE(refused([&] { return group.rendezvous(memory.data(), memory.size()); }));
    EXPECT_TRUE(refused([&] { return group.split(0, 0); }));
    bench.issue(1);
  });
  graph.replay();
  EXPECT_TRUE(bench.check());
}

RANK_TEST(CudaGraph, MayAllocateItsOperands) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  if (rank.layout().as == As::threads) GTEST_SKIP() << "it needs a process for each rank";
  constexpr std::size_t kCount = 5000;
  constexpr std::size_t kBytes = kCount * sizeof(std::uint32_t);
  Group& group = rank.group();
  const Device device = rank.device();
  const Memory result = device.allocate(kBytes, MemoryKind::pinned_host);
  std::ranges::fill(result.span<std::uint32_t>().host(), 0);

  const Graph graph(rank, rank.stream(), [&] {
    const Memory own = device.allocate(kBytes, MemoryKind::device, {.stream = rank.stream()});
    device.fill32(own.data(), 1U << rank.index(), kCount, rank.stream());
    group.all_reduce(own.span<std::uint32_t>(), own.span<std::uint32_t>(),
                     {.stream = rank.stream()});
    device.copy(result.data(), own.data(), kBytes, rank.stream());
  });
  graph.replay();
  group.synchronize(rank.stream());
  EXPECT_EQ(std::ranges::count(result.span<std::uint32_t>().host(), (1U << rank.size()) - 1),
            kCount);
}

RANK_TEST(CudaStreams, TheDefaultStreamsWork) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  Bench& bench = bench_of(rank);
  for (cudaStream_t stream : {cudaStreamPerThread, cudaStream_t{}}) {
    if (stream == nullptr && rank.layout().as == As::threads) continue;  // They would share it.
    const std::vector<Case> cases = every_call(bench.group(), 16 * kKiB, Placement::mixed);
    bench.prepare(cases);
    check_cuda(cudaStreamSynchronize(stream));  // The first use of a stream may make it.
    rank.meet();
    for (std::size_t number = 0; number < cases.size(); ++number) bench.issue(number, {stream});
    bench.group().synchronize(stream);
    ASSERT_TRUE(bench.check());
  }
}

// Work on the legacy stream would put the signal behind the wait that needs it.
RANK_TEST(CudaStreams, SynchronizeHoldsUpNoBlockingStream) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  if (rank.layout().as == As::threads) GTEST_SKIP() << "it needs a process for each rank";
  Group group = rank.make_group();
  cudaStream_t waiting = nullptr;
  cudaStream_t signalling = nullptr;
  check_cuda(cudaStreamCreate(&waiting));
  check_cuda(cudaStreamCreate(&signalling));

  group.wait_signal((rank.index() + rank.size() - 1) % rank.size(), {.stream = waiting});
  Background signaller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    group.put_signal((rank.index() + 1) % rank.size(), {.stream = signalling});
  });
  EXPECT_NO_THROW(group.synchronize());
  signaller.join();
  for (cudaStream_t stream : {waiting, signalling}) {
    EXPECT_NO_THROW(group.synchronize(stream));
    check_cuda(cudaStreamDestroy(stream));
  }
  rank.meet();
}

RANK_TEST(CudaDevice, MayDifferFromTheCurrentOne) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  const int devices = Device::count(DeviceKind::cuda);
  if (devices < 2) GTEST_SKIP() << "it needs two GPUs";
  const int other = (rank.device().ordinal() + 1) % devices;
  check_cuda(cudaSetDevice(other));
  Bench bench = make_bench(rank, rank.make_group());
  EXPECT_TRUE(bench.run(every_call(bench.group(), 16 * kKiB, Placement::mixed)));
  int current = -1;
  check_cuda(cudaGetDevice(&current));
  EXPECT_EQ(current, other);
  rank.device().select();
}

// All that one GPU can show of the same: a new thread has no current device.
RANK_TEST(CudaDevice, NeedNotBeCurrentAtAll) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  Bench& bench = bench_of(rank);
  Background([&] {
    EXPECT_TRUE(bench.run(every_call(bench.group(), 16 * kKiB, Placement::mixed)));
  }).join();
}

RANK_TEST(CudaDevice, SynchronizeWaitsForReplaysInGreenContextsThatComeAndGo) {
  if (has_the_whole_gpu()) GTEST_SKIP() << "it needs --partition";
  const Memory pinned = rank.device().allocate(sizeof(std::uint32_t), MemoryKind::pinned_host);
  auto* word = static_cast<std::uint32_t*>(pinned.data());
  for (std::uint32_t round = 1; round <= 3; ++round) {
    *word = 0;
    in_a_new_partition(rank.device(), [&](StreamView green) {
      Stream stream = rank.device().borrow_stream(green);
      const Graph graph(rank, stream, [&] {
        stream.enqueue([] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); });
        stream.write_value(word, round);
      });
      graph.replay();
      rank.device().synchronize();
      EXPECT_EQ(std::atomic_ref(*word).load(), round);
      rank.meet();  // No thread may be waiting for a context as it goes.
    });
    rank.meet();
    rank.device().synchronize();
  }
}

}  // namespace
}  // namespace symmem::test
