// The statistics of a group of several islands.
#include <vector>

#include "islands/archipelago.hpp"
#include "statistics/support.hpp"

namespace symmem::test {
namespace {

constexpr const char* kNeedsProcesses = "an island needs a process for each rank";

RANK_TEST(IslandStatistics, CountTheGroupsCallsAndNotItsIslands) {
  if (rank.layout().as == As::threads) GTEST_SKIP() << kNeedsProcesses;
  const Archipelago islands(rank, halves(rank.size()));
  Bench bench = islands.bench(kMiB);
  const std::vector<Case> cases{{.count = 1000},
                                {.kind = Kind::all_gather, .count = 30},
                                {.kind = Kind::barrier},
                                {.kind = Kind::send_recv, .count = 7}};
  ASSERT_TRUE(bench.run(cases));
  Counts expected;
  expect_cases(expected, bench, cases);
  EXPECT_EQ(counts_of(bench.group().statistics()), expected);
}

RANK_TEST(IslandStatistics, NameTheLateRankOnWhicheverIsland) {
  if (rank.layout().as == As::threads) GTEST_SKIP() << kNeedsProcesses;
  for (const Labels& layout : {halves(rank.size()), layouts(rank.size())[1]}) {
    const Archipelago islands(rank, layout);
    Bench bench = islands.bench(kMiB);
    const Case call{.count = 1000};
    bench.prepare({&call, 1});
    for (int late = 0; late < rank.size(); ++late) {
      ASSERT_TRUE(names_alone(rank, bench.group(), late, [&] { bench.issue(0); }));
    }
  }
}

}  // namespace
}  // namespace symmem::test
