// What a program can do about faults: abort, status, on_fault, shrink, and read the report.
#include <array>
#include <thread>

#include "base/concat.hpp"
#include "faults/faults.hpp"
#include "harness/background.hpp"

namespace symmem::test {
namespace {

// The rank that aborts never joins the others, so nothing else could end their waits.
RANK_TEST(Abort, FromAnotherThreadEndsEveryWait) {
  Bench bench = doomed_bench(rank);
  Group& group = bench.group();
  EXPECT_FALSE(group.status());
  rank.meet();

  std::optional<Error> error;
  if (rank.index() == victim_of(rank, 0)) {
    Background aborter([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      group.abort("out of coffee");
      group.abort("out of tea");
    });
    error = error_of([&] {
      group.wait_signal(rank.index(), {.stream = rank.stream()});
      group.synchronize(rank.stream());
    });
    aborter.join();
  } else {
    error = error_in(bench, {.count = 100});
  }
  EXPECT_TRUE(is_error(error, ErrorCode::aborted, {"out of coffee"}));
  rank.stream().synchronize();
  rank.meet();
  EXPECT_TRUE(is_error(group.status(), ErrorCode::aborted, {"out of coffee"}));
  check_recovery(rank, group, -1);
}

RANK_TEST(Abort, LeavesOtherGroupsAlone) {
  Bench parent = doomed_bench(rank);
  Group child = parent.group().split(0, 0);
  rank.meet();
  if (rank.index() == 0) child.abort();
  EXPECT_TRUE(is_error(await_fault(child), ErrorCode::aborted));
  EXPECT_TRUE(parent.run({.count = 100}));
}

RANK_TEST(Status, DoesNotWaitForACallInProgress) {
  NEEDS_RANKS(2);
  Bench bench = doomed_bench(rank);
  if (rank.index() == 0) {
    Background caller([&] { EXPECT_TRUE(bench.run({.count = 100})); });
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    EXPECT_FALSE(bench.group().status());
    rank.meet();  // Only now do the others call.
    caller.join();
  } else {
    rank.meet();
    EXPECT_TRUE(bench.run({.count = 100}));
  }
}

RANK_TEST(OnFault, RunsOnceOnAnotherThreadEvenIfItComesLate) {
  Group group = doomed_group(rank);
  FaultListener early(group);
  rank.meet();
  EXPECT_EQ(early.calls(), 0);
  rank.meet();

  if (rank.index() == victim_of(rank, 1)) group.abort("first");
  EXPECT_TRUE(is_error(early.wait(), ErrorCode::aborted, {"first"}));
  group.abort("second");
  FaultListener late(group);
  EXPECT_TRUE(is_error(late.wait(), ErrorCode::aborted, {"first"}));
  EXPECT_EQ(early.calls(), 1);
}

// Two ranks stay away from the third collective. The deadline is the group's.
RANK_TEST(Report, NamesTheGroupTheCallThisRankAndTheAbsent) {
  NEEDS_RANKS(3);
  Bench bench =
      doomed_bench(rank, {.timeout = std::chrono::seconds(2), .name = "the-tensor-group"});
  ASSERT_TRUE(bench.run(std::array{Case{.count = 1}, Case{.kind = Kind::barrier}}));
  const int absent = rank.size() - 2;
  const std::optional<Error> error =
      rank.index() < absent
          ? error_in(bench, {.type = DataType::bfloat16, .op = ReduceOp::max, .count = 48})
          : await_fault(bench.group());
  EXPECT_TRUE(is_error(error, ErrorCode::timeout,
                       {"the-tensor-group", "call 3", "all_reduce(48 x bfloat16, max, one_shot_",
                        "2 s", concat("rank ", rank.index()), concat(absent, ", ", absent + 1)}));
  EXPECT_GE(error.value_or(Error({}, "")).peer(), absent);
  rank.meet();
}

RANK_TEST(Shrink, WorksAgainAndAgain) {
  std::optional<Group> group = doomed_group(rank);
  const auto barrier = [&] {
    group->barrier({.stream = rank.stream()});
    group->synchronize(rank.stream());
  };
  for (int leaver = 0; leaver < rank.size() - 1; ++leaver) {
    if (rank.index() == leaver) group.reset();
    if (group) {
      ASSERT_TRUE(blames(error_of(barrier), ErrorCode::peer_lost, 0));
      group = group->shrink();
      EXPECT_EQ(group->size(), rank.size() - leaver - 1);
      EXPECT_EQ(group->rank(), rank.index() - leaver - 1);
      barrier();
    }
    rank.meet();  // The next fault would also end a slow rank's barrier.
  }
}

}  // namespace
}  // namespace symmem::test
