// Suspending a group of several islands.
#include <symmem/arithmetic.hpp>
#include "harness/errors.hpp"
#include "harness/suite.hpp"
#include "islands/archipelago.hpp"
#include "workload/expert_bench.hpp"

namespace symmem::test {
namespace {

RANK_TEST(Suspension, EveryCallAndARouterAreRightAfterEachCycle) {
  Archipelago world(rank, layouts(rank.size())[1]);
  Group& group = world.group;
  Bench bench = world.bench(kMiB);
  ExpertBench experts(group, world.stream, kMiB);
  Router router(group, {.experts = 4 * rank.size(), .top_k = 2, .hidden = 64, .max_tokens = 4});
  rank.meet();
  const MemoryUsage active = group.memory_usage();
  // A network that is given the scratch may have registered it, so only staged scratch goes.
  EXPECT_EQ(active.persistent >= 12 * kMiB, !rank.on_gpu());

  for (int cycle = 0; cycle < 2; ++cycle) {
    group.suspend();
    EXPECT_LT(group.memory_usage().held(), active.held());
    const auto invalid = ErrorCode::invalid_argument;
    EXPECT_TRUE(is_error(error_of([&] { group.barrier({.stream = world.stream}); }), invalid,
                         {"barrier", "suspended"}));
    EXPECT_TRUE(is_error(error_of([&] { return group.allocate(8); }), invalid, {"suspended"}));
    EXPECT_TRUE(is_error(error_of([&] { group.suspend(); }), invalid, {"suspended"}));
    group.resume();
    EXPECT_TRUE(is_error(error_of([&] { group.resume(); }), invalid, {"not suspended"}));

    for (const Kind kind :
         {Kind::all_reduce, Kind::all_gather, Kind::all_to_all, Kind::send_recv}) {
      ASSERT_TRUE(bench.run({.kind = kind, .count = 5000, .placement = Placement::mixed}));
    }
    ASSERT_TRUE(experts.run(router, full_batch(router.options())));
  }
  rank.meet();
}

}  // namespace
}  // namespace symmem::test
