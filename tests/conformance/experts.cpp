// Dispatch and combine against the dense reference, bit for bit.
#include "conformance/experts.hpp"

#include <algorithm>
#include <numeric>

namespace symmem::test {
namespace {

template <Tuning Setting>
struct SharedExpertBench {
  explicit SharedExpertBench(Rank& rank)
      : bench(bench_of(rank, Setting).group(), rank.stream(), 8 * kMiB) {
    rank.meet();
  }

  ExpertBench bench;
};

std::vector<ExpertCase> random_batches(Random& random, const Router& router, const Group& group,
                                       std::size_t count) {
  std::vector<ExpertCase> cases(count);
  for (ExpertCase& batch : cases) batch = random_batch(random, router.options(), group);
  return cases;
}

RANK_TEST(Experts, RandomRoutersMapsAndBatches) {
  Random random = shared_random('e');
  for (std::size_t round = 0; round < effort(24); ++round) {
    ExpertBench& bench = expert_bench_of(rank, round % 4 == 3 ? Tuning::jittery : Tuning::standard);
    Router router = make_router(rank, bench.group(), random_router(random, rank.size()));
    for (int maps = 0; maps < 2; ++maps) {
      ASSERT_TRUE(bench.run(router, random_batches(random, router, bench.group(), 6)));
      const ExpertMap map = random_map(random, router.options(), rank.size());
      router.set_map(map, {rank.stream()});
      ASSERT_EQ(router.map(), map);
    }
    bench.group().synchronize(rank.stream());
  }
}

RANK_TEST(Experts, EveryRoutingOfAFullRouterOnEveryKernel) {
  ExpertBench& bench = expert_bench_of(rank);
  for (const ExpertLayout layout : kExpertLayouts) {
    Router router = make_router(rank, bench.group(), small_router(rank, layout));
    std::vector<ExpertCase> cases;
    for (const Routing routing : kRoutings) {
      for (const Placement placement : {Placement::ordinary, Placement::symmetric}) {
        ExpertCase batch = full_batch(router.options(), routing);
        batch.placement = placement;
        batch.values = true;
        for (const KernelInfo& kernel : bench.group().kernels("dispatch")) {
          batch.dispatch_kernel = kernel.name;
          batch.halves = !batch.halves;
          cases.push_back(batch);
        }
        for (const KernelInfo& kernel : bench.group().kernels("combine")) {
          batch.combine_kernel = kernel.name;
          batch.halves = !batch.halves;
          cases.push_back(batch);
        }
      }
    }
    ASSERT_TRUE(bench.run(router, cases));
    EXPECT_EQ(bench.group().last_kernel(), cases.back().combine_kernel);
  }
}

RANK_TEST(Experts, TheSmallestAndTheWidestRouters) {
  ExpertBench& bench = expert_bench_of(rank);
  Random random = shared_random('w');
  for (const ExpertLayout layout : kExpertLayouts) {
    for (RouterOptions options :
         {RouterOptions{.experts = 1, .top_k = 1, .hidden = 1, .max_tokens = 1},
          RouterOptions{.experts = 1000, .top_k = kMaxTopK, .hidden = 1, .max_tokens = 3},
          RouterOptions{.experts = 3, .top_k = 2, .hidden = 3, .max_tokens = 1100}}) {
      options.layout = layout;
      Router router = make_router(rank, bench.group(), options);
      std::vector<ExpertCase> cases = random_batches(random, router, bench.group(), effort(6));
      cases.push_back(full_batch(options));
      cases.push_back(full_batch(options, Routing::all_repeats));
      cases.push_back(full_batch(options));
      cases.back().tokens = 0;
      cases.back().tight = cases.back().values = true;
      ASSERT_TRUE(bench.run(router, cases));
    }
  }
}

// Large enough for many blocks and several rounds.
RANK_TEST(Chunked, ExpertsOfALargeModel) {
  rank.meet();
  ExpertBench bench(bench_of(rank).group(), rank.stream(), 48 * kMiB);
  for (const ExpertLayout layout : kExpertLayouts) {
    const RouterOptions options{.experts = 256,
                                .top_k = 8,
                                .hidden = 7168,
                                .max_tokens = static_cast<std::size_t>(144 / rank.size()),
                                .layout = layout};
    Router router = make_router(rank, bench.group(), options);
    std::vector cases(4, full_batch(options));
    cases[0].chained = true;
    cases[1].routing = Routing::same_experts;
    cases[1].halves = cases[1].chained = true;
    cases[2].placement = Placement::symmetric;
    cases[2].quantization = Quantization::fp8_per_128;
    cases[3].tokens = 2;
    ASSERT_TRUE(bench.run(router, cases));
  }
}

RANK_TEST(Experts, ManyRoutesMayBeLiveAndDispatchedAgain) {
  constexpr std::size_t kLive = 5;
  ExpertBench& bench = expert_bench_of(rank);
  Random random = shared_random('l');
  for (const ExpertLayout layout : kExpertLayouts) {
    Router router = make_router(rank, bench.group(), small_router(rank, layout));
    std::vector<ExpertCase> cases = random_batches(random, router, bench.group(), kLive);
    for (ExpertCase& batch : cases) batch.storage = Storage::pooled;
    bench.prepare(router, cases);
    std::vector<Route> routes;
    for (std::size_t number = 0; number < kLive; ++number) {
      bench.dispatch(number);
      routes.push_back(bench.trial(number).route.value());
    }
    for (std::size_t number = kLive; number-- > 0;) bench.combine(number);
    ASSERT_TRUE(bench.check());

    // A resolved route depends on neither its ids nor the map.
    bench.prepare(router, cases);
    router.set_map(random_map(random, router.options(), rank.size()), {rank.stream()});
    for (std::size_t number = 0; number < kLive; ++number) {
      ExpertTrial& trial = bench.trial(number);
      trial.route = routes[number];
      trial.batch.resolves_first = false;
    }
    bench.issue_all();
    ASSERT_TRUE(bench.check());
  }
}

RANK_TEST(Experts, AMapTakesEffectInTheOrderOfTheStream) {
  ExpertBench& bench = expert_bench_of(rank);
  Random random = shared_random('m');
  Router router = make_router(rank, bench.group(), small_router(rank, ExpertLayout::by_expert));
  std::vector<ExpertMap> maps;
  bench.clear();
  for (int round = 0; round < 4; ++round) {
    maps.push_back(random_map(random, router.options(), rank.size()));
    bench.add(router, full_batch(router.options()), maps.back());
  }
  bench.upload();
  for (std::size_t number = 0; number < maps.size(); ++number) {
    router.set_map(maps[number], {rank.stream()});
    bench.dispatch(number);
  }
  for (std::size_t number = 0; number < maps.size(); ++number) bench.combine(number);
  EXPECT_TRUE(bench.check());
}

RANK_TEST(Experts, OtherCallsAndRoutersMayRunBetweenTheHalves) {
  constexpr std::size_t kCases = 3;
  ExpertBench& bench = expert_bench_of(rank);
  Bench& others = bench_of(rank);
  Random random = shared_random('h');
  for (const ExpertLayout layout : kExpertLayouts) {
    Router router = make_router(rank, bench.group(), small_router(rank, layout));
    Router second = make_router(rank, bench.group(), small_router(rank, layout));
    bench.clear();
    for (ExpertCase batch : random_batches(random, router, bench.group(), kCases)) {
      batch.halves = true;
      bench.add(router, batch);
      batch.halves = false;
      batch.draw = 1;
      bench.add(second, batch);
    }
    bench.upload();
    others.prepare(random_cases(random, others.group(), 4 * kCases, 16 * kKiB));

    std::size_t issued = 0;
    for (std::size_t number = 0; number < 2 * kCases; number += 2) {
      for (const auto half : {&ExpertBench::dispatch, &ExpertBench::combine}) {
        bench.between_halves = [&] {
          others.issue(issued++);
          (bench.*half)(number + 1);
          others.issue(issued++);
        };
        (bench.*half)(number);
      }
    }
    bench.between_halves = {};
    ASSERT_TRUE(bench.check());
    ASSERT_TRUE(others.check());
  }
}

// The others may be a whole transfer ahead of the slow rank.
RANK_TEST(Experts, WithASlowRank) {
  ExpertBench& bench = expert_bench_of(rank);
  Random random = shared_random('s');
  for (const ExpertLayout layout : kExpertLayouts) {
    Router router = make_router(rank, bench.group(), small_router(rank, layout));
    bench.between_halves = bench.before_each = slow_down(rank, random.below(rank.size()));
    EXPECT_TRUE(bench.run(router, random_batches(random, router, bench.group(), effort(24))));
    bench.between_halves = bench.before_each = {};
  }
}

RANK_TEST(Experts, RanksStartWithEvenShares) {
  const int experts = 2 * rank.size() + 1;
  const Router router = make_router(rank, bench_of(rank).group(),
                                    {.experts = experts, .top_k = 2, .hidden = 8, .max_tokens = 5});
  EXPECT_EQ(router.options().local_experts, 3);
  for (int owner = 0; owner < rank.size(); ++owner) {
    std::vector<int> held(owner + 1 == rank.size() ? 3 : 2);
    std::iota(held.begin(), held.end(), 2 * owner);
    EXPECT_EQ(router.map()[owner], held);
  }
  EXPECT_EQ(router.max_rows(), 10 * rank.size());
}

RANK_TEST(Experts, ScratchIsWithinAQuarterOfTheFlatLayoutsWorstCase) {
  constexpr int kExperts = 64;
  constexpr std::size_t kTokens = 129;
  const std::size_t shortest_row = rank.on_gpu() ? 512 : 4;
  const std::size_t fixed = 8 * (kExperts + rank.size()) + 300;  // The map, and rounding.
  for (int key = 0; const std::size_t hidden : {1, 257, 513, 7168}) {
    for (const int top_k : {1, kMaxTopK}) {
      const RouterOptions options{.experts = kExperts,
                                  .top_k = top_k,
                                  .hidden = hidden,
                                  .max_tokens = kTokens,
                                  .layout = kExpertLayouts[key++ / 2 % 2]};
      const std::size_t row = std::max(2 * hidden, shortest_row) + 2 * sizeof(float) * top_k;
      const std::size_t worst = rank.size() * kTokens * row;
      EXPECT_LE(make_router(rank, bench_of(rank).group(), options).scratch_bytes(),
                worst + worst / 4 + fixed)
          << to_string(options);
    }
  }
}

RANK_TEST(Experts, ADroppedRoutesStorageIsUsedAgain) {
  Router router =
      make_router(rank, bench_of(rank).group(), small_router(rank, ExpertLayout::by_expert));
  const AnyConstSpan none{nullptr, 0, DataType::int32};
  const Route kept = router.route(none);
  const std::int32_t* dropped = router.route(none).counts().data();
  EXPECT_NE(dropped, kept.counts().data());
  EXPECT_EQ(router.route(none).counts().data(), dropped);
}

}  // namespace

ExpertBench& expert_bench_of(Rank& rank, Tuning tuning) {
  if (tuning == Tuning::jittery) return rank.fixture<SharedExpertBench<Tuning::jittery>>().bench;
  return rank.fixture<SharedExpertBench<Tuning::standard>>().bench;
}

Router make_router(Rank& rank, const Group& group, const RouterOptions& options) {
  rank.meet();
  Router router(group, options);
  rank.meet();
  return router;
}

RouterOptions small_router(const Rank& rank, ExpertLayout layout) {
  return {.experts = 3 * rank.size() + 1,
          .top_k = 4,
          .hidden = 137,
          .max_tokens = 13,
          .layout = layout,
          .alignment = layout == ExpertLayout::flat ? 1U : 4U,
          .local_experts = 6,
          .scale_bytes = 8};
}

}  // namespace symmem::test
