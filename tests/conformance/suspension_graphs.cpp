// Graphs that were captured before a suspend are replayed after it.
#include "conformance/experts.hpp"
#include "workload/cuda.hpp"

namespace symmem::test {
namespace {

RANK_TEST(CudaSuspension, AGraphOfEveryKernelSurvives) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  Bench& bench = bench_of(rank);
  for (const Placement placement : {Placement::symmetric, Placement::ordinary}) {
    std::vector<Case> cases = every_kernel(bench.group(), 16 * kKiB, placement);
    bench.prepare(cases);
    CaptureScope scope(bench.group());
    const Graph graph(rank, rank.stream(), [&] { bench.issue_all(); });
    static_cast<void>(scope.end());
    for (int cycle = 0; cycle < 3; ++cycle) {
      for (Case& call : cases) call.phase += 17;
      bench.prepare(cases);
      graph.replay();
      bench.group().suspend();  // It must wait for the replay.
      bench.group().resume();
      ASSERT_TRUE(bench.check()) << "in cycle " << cycle;
    }
    rank.meet();
  }
}

// The host does not see the replayed send, and must keep what it has sent all the same.
RANK_TEST(CudaSuspension, MayComeBetweenTheGraphsOfARoutersHalves) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  ExpertBench& bench = expert_bench_of(rank);
  Group& group = bench.group();
  Router router = make_router(rank, group, small_router(rank, ExpertLayout::by_expert));
  bench.prepare(router, full_batch(router.options()));
  bench.dispatch(0);
  group.synchronize(rank.stream());
  const ExpertTrial& trial = bench.trial(0);
  const Graph send(rank, rank.stream(), [&] {
    router.send_combine(trial.route.value(), trial.combine, {trial.batch.length, rank.stream()});
  });
  const Graph receive(rank, rank.stream(), [&] { router.receive({rank.stream()}); });

  send.replay();
  group.suspend();
  group.resume();
  receive.replay();
  EXPECT_TRUE(bench.check());
  rank.meet();
}

}  // namespace
}  // namespace symmem::test
