// Splitting and shrinking.
#include <optional>
#include <thread>
#include <vector>

#include "bootstrap/survivors.hpp"
#include "runtime/group.hpp"
#include "setup/support.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;

TEST(Split, OrdersByKeyThenRankAndNests) {
  run_both_ways(6, [](Rank& rank) {
    constexpr int kColors[] = {7, -1, 7, 7, 0, 7};
    constexpr int kKeys[] = {5, 0, -2, 5, 0, 1};
    std::optional<Group> world = rank.make_group({.name = "all"});
    Group part = world->split(kColors[rank.index()], kKeys[rank.index()]);
    world.reset();
    EXPECT_EQ(part.name(), concat("all/", kColors[rank.index()]));
    EXPECT_EQ(members(part, rank),
              part.size() == 1 ? std::vector{rank.index()} : (std::vector{2, 5, 0, 3}));
    Group half = part.split(part.rank() % 2, 0);
    expect_working(half);
    expect_working(part);
  });
}

TEST(Split, AFaultStaysInItsGroup) {
  run_both_ways(4, [](Rank& rank) {
    Group world = quiet_group(rank);
    Group pair = world.split(rank.index() / 2, 0);
    if (rank.index() == 0) pair.abort();
    world.barrier();
    EXPECT_EQ(pair.status().has_value(), rank.index() < 2);
    expect_working(world);
  });
}

TEST(Shrink, NeedsAFaultAndKeepsAllWhoCome) {
  run_both_ways(3, [](Rank& rank) {
    Group group = quiet_group(rank);
    EXPECT_TRUE(is_error(error_of([&] { return group.shrink(); }), ErrorCode::invalid_argument,
                         {"has not failed"}));
    for (int generation = 0; generation < 3; ++generation) {
      rank.meet();
      group.abort();
      group = group.shrink();
      EXPECT_EQ(members(group, rank), (std::vector{0, 1, 2}));
    }
  });
}

TEST(Shrink, WaitsForASlowSurvivorOfRankZerosDeath) {
  run_processes(4, [](Rank& rank) {
    Group group = quiet_group(rank);
    if (rank.index() == 0) die(rank);
    if (rank.index() == 2) std::this_thread::sleep_for(200ms);
    EXPECT_TRUE(blames(error_of([&] { group.barrier(); }), ErrorCode::peer_lost, 0));
    Group survivors = group.shrink();
    EXPECT_EQ(members(survivors, rank), (std::vector{1, 2, 3}));
    expect_working(survivors);
  });
}

TEST(Shrink, TellsARankThatWasLeftOut) {
  run_both_ways(3, [](Rank& rank) {
    Group group = quiet_group(rank);
    if (rank.index() != 1) {
      EXPECT_TRUE(blames(error_of([&] { group.wait_signal(1, {.timeout = 50ms}); }),
                         ErrorCode::timeout, 1));
      Group survivors = group.shrink();
      EXPECT_EQ(members(survivors, rank), (std::vector{0, 2}));
    }
    rank.meet();
    for (int attempt = 0; attempt < 2 && rank.index() == 1; ++attempt) {
      EXPECT_TRUE(is_error(error_of([&] { return group.shrink(); }), ErrorCode::aborted,
                           {"left out by ranks 0, 2"}));
    }
  });
}

TEST(Shrink, KeepsARankThatATimeoutNamesIfItComesPromptly) {
  run_both_ways(2, [](Rank& rank) {
    Group group = quiet_group(rank);
    if (rank.index() == 0) {
      EXPECT_TRUE(blames(error_of([&] { group.wait_signal(1, {.timeout = 20ms}); }),
                         ErrorCode::timeout, 1));
    }
    rank.meet();
    if (rank.index() == 1) std::this_thread::sleep_for(50ms);
    EXPECT_EQ(group.shrink().size(), 2);
  });
}

TEST(Shrink, GoesOnWithoutARankThatNeverCalls) {
  run_both_ways(3, [](Rank& rank) {
    Group group = quiet_group(rank, {.timeout = 1s});
    rank.meet();
    group.abort();
    if (rank.index() != 0) {
      Group survivors = group.shrink();
      EXPECT_EQ(members(survivors, rank), (std::vector{1, 2}));
    }
    rank.meet();
  });
}

TEST(Shrink, SurvivesADeathBetweenTheVoteAndTheNewGroup) {
  for (const int victim : {0, 2}) {
    run_processes(4, [&](Rank& rank) {
      Group group = quiet_group(rank);
      group.abort();
      if (rank.index() == victim) {
        auto& health = dynamic_cast<bootstrap::SharedHealth&>(runtime::Group::of(group).health());
        EXPECT_EQ(agree_on_survivors(health).ranks.count(), 4U);
        die(rank);
      }
      Group survivors = group.shrink();
      EXPECT_EQ(members(survivors, rank),
                (std::vector{victim == 0 ? 1 : 0, victim == 0 ? 2 : 1, 3}));
    });
  }
}

// The others are busy for much longer than the grace of a rank that a timeout names.
TEST(Shrink, OfAnImpatientRankEvictsNobody) {
  run_both_ways(4, [](Rank& rank) {
    Group group = quiet_group(rank);
    rank.meet();
    if (rank.index() == 0) {
      EXPECT_TRUE(is_error(error_of([&] { group.barrier({.timeout = 20ms}); }), ErrorCode::timeout,
                           {"absent: ranks 1, 2, 3"}));
    } else {
      ASSERT_TRUE(await_fault(group));
      std::this_thread::sleep_for(rank.index() == 1 ? 700ms : 1400ms);
    }
    Group survivors = group.shrink();
    EXPECT_EQ(members(survivors, rank), (std::vector{0, 1, 2, 3}));
  });
}

TEST(Shrink, OfAMinorityTimesOutAndLeavesTheChoiceToTheRest) {
  for (const bool retries : {false, true}) {
    run_processes(3, [&](Rank& rank) {
      Group group = quiet_group(rank, {.timeout = 1s});
      rank.meet();
      group.abort();
      if (rank.index() == 0) {
        EXPECT_TRUE(blames(error_of([&] { return group.shrink(); }), ErrorCode::timeout, 1,
                           {"ranks 1, 2", "minority"}));
      }
      rank.meet();
      if (rank.index() != 0 || retries) {
        Group survivors = group.shrink();
        EXPECT_EQ(members(survivors, rank), retries ? (std::vector{0, 1, 2}) : (std::vector{1, 2}));
      }
      rank.meet();
    });
  }
}

TEST(Shrink, OfHalfTheRanksGoesOnAtTheDeadline) {
  run_processes(4, [](Rank& rank) {
    Group group = quiet_group(rank, {.timeout = 1s});
    rank.meet();
    group.abort();
    if (rank.index() >= 2) {
      Group survivors = group.shrink();
      EXPECT_EQ(members(survivors, rank), (std::vector{2, 3}));
    }
    rank.meet();
  });
}

}  // namespace
}  // namespace symmem::test
