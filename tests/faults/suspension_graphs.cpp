// GPU work that a suspend cannot wait for, or that runs in spite of it.
#include <array>
#include <functional>

#include <symmem/adapter.hpp>

#include "faults/faults.hpp"
#include "workload/cuda.hpp"
#include "workload/expert_bench.hpp"

namespace symmem::test {
namespace {

/// One rank replays `calls` while the group is suspended.
void expect_replay_fails(Rank& rank, Group& group, const std::function<void()>& calls) {
  const Graph graph(rank, rank.stream(), calls);
  group.suspend();
  rank.meet();
  const bool replays = rank.index() == victim_of(rank, 1);
  if (replays) graph.replay();
  EXPECT_TRUE(is_error(await_fault(group),
                       replays ? ErrorCode::invalid_argument : ErrorCode::aborted,
                       {"ran while the group was suspended"}));
  rank.stream().synchronize();
  rank.meet();
}

RANK_TEST(CudaSuspension, AReplayFailsTheGroupAndSparesTheContext) {
  if (!rank.on_gpu()) GTEST_SKIP() << "it needs --device=cuda";
  for (const Drain drain : {Drain::when_told, Drain::at_once}) {
    Bench bench = doomed_bench(rank, {.drain = drain}, 8 * kMiB);
    const Placement placement =
        drain == Drain::at_once ? Placement::ordinary : Placement::symmetric;
    bench.prepare(every_kernel(bench.group(), 16 * kKiB, placement));
    expect_replay_fails(rank, bench.group(), [&] { bench.issue_all(); });
    EXPECT_TRUE(bench.check_canaries());
    check_recovery(rank, bench.group(), -1);
  }
}

RANK_TEST(CudaSuspension, EachKindOfCallIsCaughtOnItsOwn) {
  if (!rank.on_gpu()) GTEST_SKIP() << "it needs --device=cuda";
  for (const Kind kind : {Kind::all_reduce, Kind::send_recv, Kind::signals}) {
    Bench bench = doomed_bench(rank);
    bench.prepare(std::array{Case{.kind = kind, .count = 100}});
    expect_replay_fails(rank, bench.group(), [&] { bench.issue_all(); });
  }

  ExpertBench bench(doomed_group(rank), rank.stream(), 4 * kMiB);
  Router router(bench.group(), {.experts = 12, .top_k = 3, .hidden = 256, .max_tokens = 9});
  std::vector batches(3, full_batch(router.options()));
  batches[0].quantization = Quantization::fp8_per_128;
  batches[1].halves = true;
  bench.prepare(router, batches);
  expect_replay_fails(rank, bench.group(), [&] { bench.issue_all(); });
  EXPECT_TRUE(bench.check_canaries());
}

RANK_TEST(CudaSuspension, AResumeStraightAfterAReplayThrowsEvenIfOnlyAbortDrains) {
  if (!rank.on_gpu()) GTEST_SKIP() << "it needs --device=cuda";
  Group group = doomed_group(rank, {.drain = Drain::on_abort});
  const Graph graph(rank, rank.stream(), [&] { group.barrier({.stream = rank.stream()}); });
  group.suspend();
  rank.meet();
  const bool replays = rank.index() == victim_of(rank, 2);
  if (replays) graph.replay();
  EXPECT_TRUE(is_error(error_of([&] { group.resume(); }),
                       replays ? ErrorCode::invalid_argument : ErrorCode::aborted,
                       {"ran while the group was suspended"}));
  group.abort();
  rank.stream().synchronize();
  rank.meet();
}

RANK_TEST(CudaSuspension, APostedReceiveWithNoSendEndsAtTheDeadline) {
  if (!rank.on_gpu()) GTEST_SKIP() << "it needs --device=cuda";
  NEEDS_RANKS(2);
  Group group = doomed_group(rank, {.timeout = std::chrono::seconds(2)});
  const Buffer buffer = group.allocate(64);
  const int next = (rank.index() + 1) % rank.size();
  post(group, 1, {}, std::array{Recv{buffer.local<float>(), next}}, {rank.stream()});
  EXPECT_TRUE(is_error(error_of([&] { group.suspend(); }), ErrorCode::timeout, {"was posted"}));
  rank.stream().synchronize();
  rank.meet();
}

}  // namespace
}  // namespace symmem::test
