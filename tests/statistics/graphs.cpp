// Statistics under graph capture and replay.
#include <vector>

#include "statistics/support.hpp"
#include "workload/cuda.hpp"

namespace symmem::test {
namespace {

constexpr const char* kGraphsNeedGpu = "it needs --device=cuda";

RANK_TEST(GraphStatistics, CountEveryReplayAndNoCapture) {
  if (!rank.on_gpu()) GTEST_SKIP() << kGraphsNeedGpu;
  constexpr int kReplays = 3;
  Bench bench = new_bench(rank);
  const std::vector<Case> cases = every_kernel(bench.group(), 24 * kKiB, Placement::symmetric);
  bench.prepare(cases);
  const Graph graph(rank, rank.stream(), [&] {
    bench.issue_all();
    EXPECT_EQ(counts_of(bench.group().statistics()), Counts()) << "and the capture goes on";
  });
  for (int replay = 0; replay < kReplays; ++replay) graph.replay();
  bench.group().synchronize(rank.stream());
  Counts expected;
  expect_cases(expected, bench, cases, kReplays);
  EXPECT_EQ(counts_of(bench.group().statistics()), expected);
  rank.meet();
}

RANK_TEST(GraphStatistics, NameTheRankThatReplaysLate) {
  if (!rank.on_gpu()) GTEST_SKIP() << kGraphsNeedGpu;
  Bench bench = new_bench(rank);
  int turn = 0;
  for (const Case& call : on_each_kernel({.count = 4096}, bench.group())) {
    bench.prepare(std::vector(4, call));
    const Graph graph(rank, rank.stream(), [&] { bench.issue_all(); });
    EXPECT_TRUE(names_alone(rank, bench.group(), ++turn % rank.size(), [&] { graph.replay(); }))
        << to_string(call);
    rank.meet();
  }
}

}  // namespace
}  // namespace symmem::test
