// Replay makes no call on the host, so only the group's watcher can report a fault in it.
#include <cuda_runtime_api.h>

#include <array>
#include <csignal>
#include <memory>
#include <thread>

#include "faults/faults.hpp"
#include "runtime/group.hpp"
#include "workload/cuda.hpp"
#include "workload/expert_bench.hpp"
#include "workload/words.hpp"

namespace symmem::test {
namespace {

RANK_TEST(CudaGraph, AFaultInAReplayReachesOnFault) {
  if (!rank.on_gpu()) GTEST_SKIP() << "it needs --device=cuda";
  NEEDS_RANKS(2);
  Bench bench = doomed_bench(rank, {}, 4 * kMiB);
  const int victim = victim_of(rank, 1);
  const FaultListener listener(bench.group());
  bench.prepare(
      std::array{Case{.count = 100}, Case{.count = 200'000}, Case{.kind = Kind::barrier}});
  const Graph graph(rank, rank.stream(), [&] {
    for (std::size_t number = 0; number < 3; ++number) {
      bench.issue(number, {rank.stream(), short_timeout(rank)});
    }
  });
  graph.replay();
  ASSERT_TRUE(bench.check());
  rank.meet();

  // After the first has given up, the rest must not each wait for a deadline of their own.
  for (int replay = 0; replay < 50 && rank.index() != victim; ++replay) graph.replay();
  EXPECT_TRUE(blames(listener.wait(), ErrorCode::timeout, victim, {"call 4", "100 x float32"}));
  const auto noticed = Clock::now();
  EXPECT_TRUE(bench.check_canaries());
  EXPECT_LT(Timeout(Clock::now() - noticed).count(), 5);

  if (rank.index() != victim) check_recovery(rank, bench.group(), victim);
  rank.meet();
  EXPECT_EQ(listener.calls(), 1);
}

// The host refuses any other call between a send and its receive, but cannot see a replay.
RANK_TEST(CudaGraph, AReplayBetweenARoutersHalvesFailsTheReceive) {
  if (!rank.on_gpu()) GTEST_SKIP() << "it needs --device=cuda";
  ExpertBench bench(doomed_group(rank), rank.stream(), kMiB);
  Router router(bench.group(), {.experts = 12, .top_k = 3, .hidden = 40, .max_tokens = 9});
  ExpertCase batch = full_batch(router.options());
  batch.halves = true;
  bench.prepare(router, std::array{batch, batch});
  const Graph graph(rank, rank.stream(), [&] { bench.dispatch(0); });

  bench.between_halves = [&] { graph.replay(); };
  const std::optional<Error> error = error_of([&] {
    bench.dispatch(1);
    bench.group().synchronize(rank.stream());
  });
  // Every rank finds it, and may hear of another's first.
  EXPECT_TRUE(is_error(error, ErrorCode::invalid_argument, {"holds no route"}) ||
              is_error(error, ErrorCode::aborted, {"holds no route"}));
  rank.stream().synchronize();
  rank.meet();
  EXPECT_TRUE(bench.check_canaries());
}

// The victim dies while its stream is idle, as MPS demands. So that the survivors meet what a death
// in mid-replay would leave them, their kernels then use its memory through the scope's mapping.
RANK_TEST(CudaLegacyIpc, ADeadRanksCapturedMemoryCostsItsPeersNothing) {
  if (!rank.on_gpu()) GTEST_SKIP() << "it needs --device=cuda";
  NEEDS_RANKS(2);
  NEEDS_PROCESSES();
  constexpr std::size_t kWords = 4 * kMiB;
  const int victim = victim_of(rank, 2);
  Group group = doomed_group(rank);
  const StreamView stream = rank.stream();
  void* memory = nullptr;
  check_cuda(cudaMalloc(&memory, kWords * sizeof(std::uint32_t)));
  const std::unique_ptr<void, decltype(&cudaFree)> owner(memory, &cudaFree);
  const Span<std::uint32_t> mine(static_cast<std::uint32_t*>(memory), kWords, false);

  symmem::Operand operand{static_cast<std::byte*>(memory)};
  CaptureScope scope(group);
  const Graph graph(rank, stream, [&] {
    group.all_reduce(mine, mine, {.stream = stream, .kernel = "two_shot_bulk"});
    const std::size_t bytes = mine.size_bytes();  // As a call does, to learn where its row is.
    runtime::Group::of(group).captured_operands()->record({{}, stream, {}}, {&operand, 1},
                                                          {&bytes, 1});
  });
  ASSERT_EQ(scope.end().shared, 3U);
  std::uint32_t* mapped = nullptr;
  rank.device().copy(static_cast<void*>(&mapped), static_cast<const void*>(operand.copies + victim),
                     sizeof(mapped), stream);
  fill(rank, mine, 1);
  graph.replay();
  group.synchronize(stream);
  rank.meet();
  if (rank.index() == victim) {
    rank.expect_death();
    std::raise(SIGKILL);
  }

  graph.replay();
  EXPECT_TRUE(blames(error_of([&] { group.synchronize(stream); }), ErrorCode::peer_lost, victim));
  std::this_thread::sleep_for(std::chrono::seconds(2));  // The driver cleans up after it.
  const Memory other = rank.device().allocate(16 * mine.size_bytes());  // It might reuse the pages.
  fill(rank, other.span<std::uint32_t>(), 0);

  Group survivors = group.shrink();
  const std::size_t share = kWords / survivors.size();
  const Span<std::uint32_t> theirs(mapped + survivors.rank() * share, share, false);
  survivors.all_reduce(theirs, theirs, {.stream = stream});
  survivors.synchronize(stream);
  EXPECT_TRUE(all_equal(rank, theirs, rank.size() * survivors.size()));
  rank.meet();
}

}  // namespace
}  // namespace symmem::test
