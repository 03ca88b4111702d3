// Replay makes no call on the host, so only the group's watcher can report a fault in it.
#include <array>

#include "faults/faults.hpp"
#include "workload/cuda.hpp"
#include "workload/expert_bench.hpp"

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

}  // namespace
}  // namespace symmem::test
