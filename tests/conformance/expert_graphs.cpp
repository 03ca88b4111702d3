// Routers in CUDA graphs, and on few SMs.
#include <chrono>
#include <thread>

#include "conformance/experts.hpp"
#include "workload/crowding.hpp"
#include "workload/cuda.hpp"

namespace symmem::test {
namespace {

/// A graph of them can be replayed with any `draw`.
std::vector<ExpertCase> replayable_batches(Random& random, const Router& router,
                                           const Group& group) {
  std::vector<ExpertCase> cases(4);
  for (ExpertCase& batch : cases) {
    batch = random_batch(random, router.options(), group);
    batch.tight = false;
  }
  cases[0].storage = Storage::pooled;
  return cases;
}

testing::AssertionResult replay_anew(ExpertBench& bench, Router& router,
                                     std::vector<ExpertCase>& cases, const Graph& graph) {
  for (ExpertCase& batch : cases) ++batch.draw;
  bench.prepare(router, cases);
  graph.replay();
  return bench.check();
}

/// Each rank has about `bytes` of tokens, and an aligned row.
RouterOptions router_of(const Rank& rank, ExpertLayout layout, std::size_t bytes) {
  RouterOptions options = small_router(rank, layout);
  options.hidden = 1024;
  options.max_tokens = bytes / 2048;
  return options;
}

RANK_TEST(CudaExperts, AGraphTakesNewRoutingAndNewMaps) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  Random random = shared_random('g');
  for (const Tuning tuning : kTunings) {
    ExpertBench& bench = expert_bench_of(rank, tuning);
    for (const ExpertLayout layout : kExpertLayouts) {
      Router router = make_router(rank, bench.group(), small_router(rank, layout));
      std::vector<ExpertCase> cases = replayable_batches(random, router, bench.group());
      bench.prepare(router, cases);
      const Graph graph(rank, rank.stream(), [&] { bench.issue_all(); });
      for (int replay = 0; replay < 4; ++replay) {
        ASSERT_TRUE(replay_anew(bench, router, cases, graph));
        ASSERT_TRUE(bench.run(router, cases[replay]));
        router.set_map(random_map(random, router.options(), rank.size()), {rank.stream()});
      }
      bench.group().synchronize(rank.stream());
      rank.meet();
    }
  }
}

// Were the graph's storage lent again, the replay would write over the live route.
RANK_TEST(CudaExperts, AGraphKeepsTheStorageOfItsRoutes) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  ExpertBench& bench = expert_bench_of(rank);
  Router router = make_router(rank, bench.group(), small_router(rank, ExpertLayout::by_expert));
  std::vector cases(2, full_batch(router.options()));
  cases[1].draw = 1;
  bench.prepare(router, cases);
  const Graph graph(rank, rank.stream(), [&] {
    bench.dispatch(0);
    bench.combine(0);
  });
  bench.dispatch(1);
  graph.replay();
  bench.combine(1);
  EXPECT_TRUE(bench.check());
  rank.meet();
}

RANK_TEST(CudaExperts, InACaptureScope) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  ExpertBench& bench = expert_bench_of(rank);
  for (const ExpertLayout layout : kExpertLayouts) {
    Router router = make_router(rank, bench.group(), router_of(rank, layout, 24 * kKiB));
    std::vector cases(3, full_batch(router.options()));
    cases[0].chained = true;
    cases[1].halves = cases[1].values = true;
    cases[2].quantization = Quantization::fp8_per_128;
    cases[2].uneven = true;
    bench.prepare(router, cases);
    CaptureScope scope(bench.group());
    const Graph graph(rank, rank.stream(), [&] { bench.issue_all(); });
    EXPECT_TRUE(replay_anew(bench, router, cases, graph));
    const CaptureReport report = scope.end();
    const bool shares = rank.size() > 1 && !is_over_pcie(topology_of(bench.group()));
    EXPECT_GE(report.shared, shares ? cases.size() : 0) << report.reason;
    for (int replay = 0; replay < 2; ++replay)
      EXPECT_TRUE(replay_anew(bench, router, cases, graph));
    rank.meet();
  }
}

/// Whole and in halves, on both kinds of memory, of few tokens and of many.
std::vector<ExpertCase> residency_batches(const Router& router) {
  std::vector<ExpertCase> cases;
  for (const Placement placement : {Placement::symmetric, Placement::ordinary}) {
    for (const bool halves : {false, true}) {
      ExpertCase batch = full_batch(router.options());
      batch.placement = placement;
      batch.halves = halves;
      batch.chained = true;
      cases.push_back(batch);
      batch.tokens = 3;
      cases.push_back(batch);
    }
  }
  return cases;
}

RANK_TEST(CudaResidency, ARoutersLeaderFinishesWhatItsRecalledBlocksBegan) {
  if (!rank.on_gpu() || rank.size() < 2) GTEST_SKIP() << "it needs --device=cuda, and 2 ranks";
  ExpertBench& bench = expert_bench_of(rank);
  for (const ExpertLayout layout : kExpertLayouts) {
    Router router =
        make_router(rank, bench.group(), router_of(rank, layout, 768 * kKiB / rank.size()));
    bench.before_each = [&] {
      rank.stream().synchronize();
      rank.meet();
      if (rank.index() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(25));
    };
    EXPECT_TRUE(bench.run(router, residency_batches(router)));
    bench.before_each = {};
  }
}

RANK_TEST(CudaResidency, ARouterFinishesOnOneSmARank) {
  if (!rank.on_gpu() || rank.layout().as != As::threads || rank.size() < 2 || rank.size() > 4 ||
      !has_the_whole_gpu()) {
    GTEST_SKIP() << "it needs --device=cuda and 2 to 4 threads, with the whole GPU";
  }
  ExpertBench& bench = expert_bench_of(rank);
  for (const ExpertLayout layout : kExpertLayouts) {
    Router router =
        make_router(rank, bench.group(), router_of(rank, layout, 768 * kKiB / rank.size()));
    const auto crowded = crowd(rank.device(), rank.size());
    ASSERT_TRUE(bench.run(router, residency_batches(router)));
  }
}

}  // namespace
}  // namespace symmem::test
