// What can go wrong around a suspend.
#include <csignal>
#include <optional>

#include <symmem/tuning.hpp>
#include "faults/faults.hpp"
#include "workload/expert_bench.hpp"
#include "workload/resources.hpp"

namespace symmem::test {
namespace {

constexpr RouterOptions kSuspendedRouter{.experts = 24, .top_k = 3, .hidden = 40, .max_tokens = 9};

RANK_TEST(Suspension, ARankThatDiesIsNamedAndTheRestShrink) {
  NEEDS_RANKS(2);
  NEEDS_PROCESSES();
  Group group = doomed_group(rank);
  const int victim = victim_of(rank, 1);
  group.suspend();
  rank.meet();
  if (rank.index() == victim) {
    rank.expect_death();
    std::raise(SIGKILL);
  }
  EXPECT_TRUE(blames(error_of([&] { group.resume(); }), ErrorCode::peer_lost, victim));
  EXPECT_TRUE(group.memory_usage().suspended);
  check_recovery(rank, group, victim);
}

RANK_TEST(Suspension, ARankInAnotherCallLeavesAllActive) {
  NEEDS_RANKS(2);
  Bench bench = doomed_bench(rank);
  Group& group = bench.group();
  const bool strays = rank.index() == victim_of(rank, 2);
  const auto call = [&] { strays ? static_cast<void>(group.allocate(8)) : group.suspend(); };
  EXPECT_TRUE(is_error(error_of(call), ErrorCode::mismatch, {"suspend", "allocate"}));
  EXPECT_FALSE(group.memory_usage().suspended);
  EXPECT_TRUE(bench.run({.count = 100}));
}

RANK_TEST(Suspension, ARouterThatOneRankHasDroppedIsLostAndTheOthersAreNot) {
  NEEDS_RANKS(2);
  ExpertBench bench(doomed_group(rank), rank.stream(), kMiB);
  Group& group = bench.group();
  std::optional<Router> dropped(std::in_place, group, kSuspendedRouter);
  Router kept(group, kSuspendedRouter);
  const MemoryUsage both = group.memory_usage();
  if (rank.index() == victim_of(rank, 3)) dropped.reset();
  for (int cycle = 0; cycle < 2; ++cycle) {
    group.suspend();
    group.resume();
    if (topology_of(group) != Topology::host_memory) {  // There a router holds none.
      EXPECT_LT(group.memory_usage().held(), both.held());
    }
    EXPECT_TRUE(bench.run(kept, full_batch(kSuspendedRouter)));
  }
  rank.meet();
  if (rank.index() != victim_of(rank, 4)) return;
  EXPECT_TRUE(is_error(error_of([&] { dropped->set_map(kept.map(), {rank.stream()}); }),
                       ErrorCode::invalid_argument, {"had dropped this router"}));
}

RANK_TEST(Suspension, DroppingASuspendedGroupLeaksNothing) {
  const auto live = [&] {
    Group group = doomed_group(rank);
    const Router router(group, kSuspendedRouter);
    group.suspend();
    rank.meet();
  };
  live();
  const Resources before = Resources::count(rank);
  for (int round = 0; round < 3; ++round) live();
  const Resources after = Resources::count(rank);
  EXPECT_LE(after.descriptors, before.descriptors);
  EXPECT_LE(after.mappings, before.mappings);
}

}  // namespace
}  // namespace symmem::test
