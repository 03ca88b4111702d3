// What the collectives give on several islands, and what they send across the network.
#include <algorithm>

#include <symmem/arithmetic.hpp>
#include "harness/suite.hpp"
#include "islands/archipelago.hpp"
#include "islands/spanning_cases.hpp"

namespace symmem::test {
namespace {

RANK_TEST(Results, RandomCallsMatchTheReferenceOnEveryLayout) {
  Random random(suite_seed());
  for (const Labels& labels : layouts(rank.size())) {
    const Archipelago world(rank, labels);
    Bench bench = world.bench(2 * kMiB);
    ASSERT_TRUE(bench.run(spanning_cases(random, world.group, 300, 48 * kKiB)))
        << testing::PrintToString(labels);
  }
}

RANK_TEST(Results, MessagesLargerThanTheScratch) {
  const Archipelago world(rank, layouts(rank.size())[1]);
  Bench bench = world.bench(48 * kMiB);
  for (Case call : every_call(world.group, 9 * kMiB + 34, Placement::mixed)) {
    if (!is_collective(call.kind) || call.algorithm == Algorithm::copy_engine) continue;
    // The norm's reference is slow, and ranks beyond the fourth add nothing to its rounds.
    if (call.kind == Kind::all_reduce_rms_norm && rank.size() > 4) continue;
    call.in_place = call.seed % 2 == 0 || call.kind == Kind::all_to_all;
    ASSERT_TRUE(bench.run(call));
  }
  const Case matrix{.kind = Kind::reduce_scatter, .rows = 7, .uneven = true, .seed = 3};
  ASSERT_TRUE(bench.run(sized(matrix, 11 * kMiB, rank.size())));
}

RANK_TEST(Results, ANetworkThatTakesGpuMemoryGetsItAsItIs) {
  if (!rank.on_gpu()) GTEST_SKIP() << "it needs a GPU";
  Random random(suite_seed());
  const Archipelago world(rank, layouts(rank.size())[1], {}, /*takes_gpu_memory=*/true);
  ASSERT_TRUE(world.bench(8 * kMiB).run(spanning_cases(random, world.group, 200, kMiB)));
}

RANK_TEST(Traffic, OnlyARanksSliceLeavesIt) {
  const Archipelago world(rank, halves(rank.size()));
  Bench bench = world.bench(8 * kMiB);
  const std::size_t neighbours = world.group.island().size();
  for (const Kind kind :
       {Kind::all_reduce, Kind::reduce, Kind::reduce_scatter, Kind::all_gather, Kind::broadcast}) {
    *world.sent = 0;
    ASSERT_TRUE(bench.run(sized({.kind = kind}, kMiB, rank.size())));
    EXPECT_LE(*world.sent, kMiB / neighbours + kKiB) << to_string(kind);
    const std::vector<std::size_t> all = rank.gather(world.sent->load());
    EXPECT_GE(std::ranges::max(all), kMiB / rank.size() - kKiB) << to_string(kind);
  }
}

RANK_TEST(Traffic, ATwoShotSendsLessThanTwoSlicesAmongAnyNumberOfIslands) {
  const Archipelago world(rank, layouts(rank.size()).back());
  Bench bench = world.bench(4 * kMiB);
  *world.sent = 0;
  ASSERT_TRUE(bench.run(sized({}, kMiB, rank.size())));
  EXPECT_EQ(bench.algorithm(0), Algorithm::two_shot);
  EXPECT_LT(*world.sent, 2 * kMiB);
}

}  // namespace
}  // namespace symmem::test
