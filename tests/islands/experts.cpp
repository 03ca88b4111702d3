// Routers on several islands. The reference knows nothing of islands, so the bits are the same.
#include <symmem/arithmetic.hpp>
#include "base/concat.hpp"
#include "harness/errors.hpp"
#include "harness/suite.hpp"
#include "islands/archipelago.hpp"
#include "workload/expert_bench.hpp"

namespace symmem::test {
namespace {

RANK_TEST(Experts, RandomBatchesMatchTheReferenceOnEveryLayout) {
  Random random(suite_seed(), 'e');
  for (const Labels& labels : layouts(rank.size())) {
    const Archipelago world(rank, labels);
    ExpertBench bench(world.group, world.stream, 8 * kMiB);
    for (int routers = 0; routers < 3; ++routers) {
      rank.meet();
      Router router(world.group, random_router(random, rank.size()));
      for (int round = 0; round < 8; ++round) {
        ASSERT_TRUE(bench.run(router, random_batch(random, router.options(), world.group)))
            << testing::PrintToString(labels);
        if (round != 3) continue;
        router.set_map(random_map(random, router.options(), rank.size()), {world.stream});
      }
    }
    rank.meet();
  }
}

/// All of a token's experts are on one rank, or two.
struct ExpertHalves : Archipelago {
  explicit ExpertHalves(Rank& rank)
      : Archipelago(rank, halves(rank.size())),
        bench(group, stream, 8 * kMiB),
        router(group, {.experts = 16 * rank.size(), .top_k = 8, .hidden = 1024, .max_tokens = 4}) {
    rank.meet();
  }

  ExpertBench bench;
  Router router;
};

RANK_TEST(Traffic, ATokenCrossesToARankOnce) {
  ExpertHalves world(rank);
  world.bench.prepare(world.router, full_batch(world.router.options(), Routing::same_experts));
  *world.sent = 0;
  world.bench.dispatch(0);
  EXPECT_LT(*world.sent, 3 * 4 * 2048);
  world.bench.combine(0);
  EXPECT_TRUE(world.bench.check());
  rank.meet();
}

// The group's deadline is long, so an error that only a deadline gave would be a `timeout`.
RANK_TEST(Faults, ARoutersMistakeIsToldToAllAtOnce) {
  const int last = rank.size() - 1;
  for (const bool in_combine : {false, true}) {
    ExpertHalves world(rank);
    ExpertCase batch = full_batch(world.router.options());
    batch.weights = false;
    world.bench.prepare(world.router, batch);
    ExpertTrial& trial = world.bench.trial(0);
    if (rank.index() == last)
      (in_combine ? trial.combine.rows.count : trial.dispatch.rows.count) = 0;
    const std::optional<Error> error = error_of([&] { world.bench.issue_all(); });
    EXPECT_TRUE(rank.index() == last
                    ? is_error(error, ErrorCode::invalid_argument, {"holds 0"})
                    : is_error(error, ErrorCode::aborted,
                               {concat("rank ", last, " reports: call"), "holds 0"}));
    rank.meet();
  }
}

RANK_TEST(Faults, RoutesThatDifferAreToldToAllAtOnce) {
  ExpertHalves world(rank);
  world.bench.prepare(world.router, std::vector(2, full_batch(world.router.options())));
  world.bench.dispatch(0);
  world.bench.dispatch(1);
  EXPECT_TRUE(is_error(error_of([&] { world.bench.combine(rank.index() == 1 ? 1 : 0); }),
                       ErrorCode::mismatch, {"route was resolved by call"}));
  rank.meet();
}

}  // namespace
}  // namespace symmem::test
