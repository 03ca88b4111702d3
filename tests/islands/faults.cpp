// Faults on several islands. Errors name ranks of the whole group.
#include <atomic>
#include <chrono>
#include <csignal>
#include <stdexcept>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "base/concat.hpp"
#include "harness/errors.hpp"
#include "harness/suite.hpp"
#include "islands/archipelago.hpp"
#include "workload/cuda.hpp"

namespace symmem::test {
namespace {

using std::chrono::milliseconds;

/// Two islands, a deadline that set-up can meet, and calls with a short one.
struct Halves : Archipelago {
  explicit Halves(Rank& rank)
      : Archipelago(rank, halves(rank.size())),
        memory(rank.device().allocate(1024)),
        last(rank.size() - 1),
        in_second(labels[rank.index()] == 1) {
    rank.meet();
  }

  std::optional<Error> all_reduce(std::size_t count, Timeout timeout = std::chrono::seconds(20)) {
    return error_of([&] {
      const AnySpan data{memory.data(), count, DataType::float32};
      group.all_reduce(data, data, {.stream = stream, .timeout = timeout});
      group.synchronize(stream);
    });
  }

  /// The first island learns of the second's faults only at its deadline.
  [[nodiscard]] Timeout patience() const { return milliseconds(in_second ? 20'000 : 200); }

  Memory memory;
  int last;
  bool in_second;
};

RANK_TEST(Faults, IslandsThatDisagreeAreToldAtOnce) {
  Halves world(rank);
  EXPECT_TRUE(blames(world.all_reduce(world.in_second ? 8 : 16), ErrorCode::mismatch,
                     world.in_second ? 0 : rank.size() / 2,
                     {"call 1", "(8 x float32", "(16 x float32"}));
  EXPECT_TRUE(is_error(world.all_reduce(8), ErrorCode::mismatch));
  EXPECT_TRUE(is_error(error_of([&] { return world.group.shrink(); }), ErrorCode::unsupported));
  rank.meet();
}

// Only the last rank can see the difference, and the first island has no part in it.
RANK_TEST(Faults, HostCountsThatDifferAreToldToAllAtOnce) {
  Halves world(rank);
  const std::vector<std::size_t> sends(rank.size(), 5);
  std::vector receives = sends;
  if (rank.index() == world.last) receives[world.last - 1] = 6;
  const Span<float> floats = world.memory.span<float>();
  const std::optional<Error> error = error_of([&] {
    world.group.all_to_all_uneven(floats.subspan(0, 128), floats.subspan(128),
                                  HostCounts{sends, receives}, {.stream = world.stream});
  });
  EXPECT_TRUE(is_error(error, ErrorCode::mismatch,
                       {concat("rank ", world.last, " expected 6 x float32, but rank ",
                               world.last - 1, " sent 5 x float32")}));
  rank.meet();
}

RANK_TEST(Faults, RanksThatDisagreeOnTheCallsFormNoGroup) {
  const Calls calls = rank.index() == 0 ? Calls::collectives : Calls::all;
  const auto form = [&] { const Archipelago world(rank, halves(rank.size()), {.calls = calls}); };
  EXPECT_TRUE(is_error(error_of(form), ErrorCode::mismatch, {"calls", "collectives"}));
  rank.meet();
}

RANK_TEST(Faults, NeighboursThatDisagreeAreToldAtOnce) {
  Halves world(rank);
  EXPECT_TRUE(is_error(world.all_reduce(rank.index() == world.last ? 8 : 16), ErrorCode::mismatch,
                       {"(8 x float32", "(16 x float32"}));
  rank.meet();
}

RANK_TEST(Faults, SetUpBesideACollectiveIsAMismatchOnAllIslands) {
  const int half = rank.size() / 2;
  // An island's first rank, another of its ranks, and a whole island.
  for (const auto& [first, last] : {std::pair(0, 0), std::pair(1, 1), std::pair(0, half - 1)}) {
    for (const bool splits : {false, true}) {
      Halves world(rank);
      const auto set_up = [&] {
        if (splits) {
          std::ignore = world.group.split(0, 0);
        } else {
          std::ignore = world.group.allocate(64);
        }
      };
      const bool odd_one = rank.index() >= first && rank.index() <= last;
      const auto error = odd_one ? error_of(set_up) : world.all_reduce(8);
      EXPECT_TRUE(is_error(error, ErrorCode::mismatch, {"all_reduce(8 x float32", "set-up"}));
      rank.meet();
    }
  }
}

RANK_TEST(Faults, ALateIslandIsNamedToAllOfAnother) {
  Halves world(rank);
  if (!world.in_second) {
    EXPECT_TRUE(blames(world.all_reduce(8, milliseconds(200)), ErrorCode::timeout, rank.size() / 2,
                       {"all_reduce(8 x float32"}));
  }
  rank.meet();
}

RANK_TEST(Faults, ALateNeighbourIsNamedWithTheWholeGroupsCall) {
  Halves world(rank);
  if (rank.index() == 0) {
    EXPECT_TRUE(blames(world.all_reduce(8, milliseconds(100)), ErrorCode::timeout, 1,
                       {"all_reduce(8 x float32"}));
  }
  rank.meet();
}

RANK_TEST(Faults, NoRankLeavesABarrierThatOneNeverEnters) {
  Halves world(rank);
  if (rank.index() != world.last) {
    const auto error = error_of([&] {
      world.group.barrier({.stream = world.stream, .timeout = milliseconds(200)});
      world.group.synchronize(world.stream);
    });
    EXPECT_TRUE(blames(error, ErrorCode::timeout, world.in_second ? world.last : rank.size() / 2));
  }
  rank.meet();
}

RANK_TEST(Faults, ARejectedCallReachesTheIslandWithItsCause) {
  Halves world(rank);
  if (rank.index() == world.last) {
    EXPECT_TRUE(
        is_error(error_of([&] { world.group.broadcast({}, -3); }), ErrorCode::invalid_argument));
    return;
  }
  const auto error = world.all_reduce(8, world.patience());
  if (world.in_second) {
    EXPECT_TRUE(blames(error, ErrorCode::aborted, world.last,
                       {concat("rank ", world.last, " reports"), "root -3"}));
  } else {
    EXPECT_TRUE(error.has_value());
  }
}

RANK_TEST(Faults, ADeadNeighbourIsNamed) {
  Halves world(rank);
  if (rank.index() == world.last) {
    rank.expect_death();
    std::raise(SIGKILL);
  }
  const auto error = world.all_reduce(8, world.patience());
  if (world.in_second) {
    EXPECT_TRUE(blames(error, ErrorCode::peer_lost, world.last));
  } else {
    EXPECT_TRUE(error.has_value());
  }
  for (int other = 0; other < rank.size(); ++other) {
    EXPECT_EQ(world.group.has_left(other), world.in_second && other == world.last);
  }
  rank.meet();
}

#ifdef SYMMEM_TEST_GRAPHS
RANK_TEST(Faults, ACallThatCrossesTheNetworkRefusesCapture) {
  if (!rank.on_gpu()) GTEST_SKIP() << "it needs a GPU";
  Halves world(rank);
  const Graph empty(rank, world.stream, [&] {
    const auto error = error_of([&] { world.group.send({}, 0, {world.stream}); });
    EXPECT_TRUE(is_error(error, ErrorCode::unsupported, {"cannot be captured"}));
  });
  EXPECT_FALSE(world.all_reduce(8));
}
#endif

RANK_TEST(Faults, AbortEndsAWaitOnTheNetworkAndRunsTheCallbacks) {
  Archipelago world(rank, halves(rank.size()));
  world.network.exchange = [](const MessageBatch& batch) {
    for (int tick = 0; tick < 20'000; ++tick, std::this_thread::sleep_for(milliseconds(1))) {
      batch.check();
    }
  };
  std::atomic<int> calls = 0;
  Group group = Group::from_network(rank.device(), world.network);
  group.on_fault([&](const Error&) { ++calls; });
  rank.meet();
  const int aborter = group.island().back();
  if (rank.index() == aborter) {
    std::this_thread::sleep_for(milliseconds(50));
    group.abort("enough");
  }
  const auto error = error_of([&] {
    group.broadcast({}, 0, {.stream = world.stream});
    group.synchronize(world.stream);
  });
  EXPECT_TRUE(is_error(error, ErrorCode::aborted, {"enough"}));
  for (int tick = 0; tick < 10'000 && calls == 0; ++tick)
    std::this_thread::sleep_for(milliseconds(1));
  EXPECT_EQ(calls, 1);
}

RANK_TEST(Faults, WhatTheNetworkThrowsFailsTheIsland) {
  Archipelago world(rank, halves(rank.size()));
  world.network.exchange = [](const MessageBatch&) { throw std::runtime_error("cable cut"); };
  Group group = Group::from_network(rank.device(), world.network);
  const auto error = error_of([&] {
    group.barrier({.stream = world.stream});
    group.synchronize(world.stream);
  });
  const bool leads = rank.index() == group.island().front();
  EXPECT_TRUE(is_error(error, leads ? ErrorCode::system : ErrorCode::aborted, {"cable cut"}));
}

}  // namespace
}  // namespace symmem::test
