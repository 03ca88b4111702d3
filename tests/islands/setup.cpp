// Groups and buffers on several islands.
#include <algorithm>
#include <cstdint>

#include <symmem/arithmetic.hpp>
#include "base/concat.hpp"
#include "harness/errors.hpp"
#include "harness/suite.hpp"
#include "islands/archipelago.hpp"
#include "islands/spanning_cases.hpp"
#include "workload/resources.hpp"

namespace symmem::test {
namespace {

std::int32_t first_word(Rank& rank, Span<std::int32_t> words) {
  std::int32_t word = -1;
  rank.device().copy(&word, words.data(), sizeof word, rank.stream());
  rank.stream().synchronize();
  return word;
}

RANK_TEST(Setup, RanksThatAllShareMemoryNeverUseTheNetwork) {
  Archipelago world(rank, Labels(rank.size(), 7));
  EXPECT_EQ(std::ssize(world.group.island()), rank.size());
  Bench bench(world.group, rank.stream(), kMiB);
  EXPECT_TRUE(bench.run(every_call(world.group, kKiB, Placement::mixed)));
  EXPECT_EQ(*world.sent, 0);
}

RANK_TEST(Setup, AGroupTakes12MiBMoreThanItsIslandsCollectives) {
  Archipelago world(rank, halves(rank.size()));
  const auto cost_of = [&](const auto& make) {
    const std::size_t before = Resources::count(rank).device_bytes;
    const Group group = make();
    return Resources::count(rank).device_bytes - before;
  };
  Group whole = rank.make_group({.calls = Calls::collectives});
  const std::size_t island = cost_of([&] { return whole.split(world.labels[rank.index()], 0); });
  const std::size_t all =
      cost_of([&] { return Group::from_network(rank.device(), world.network); });

  // A GPU's count covers all ranks, and the host's those of the island.
  const std::size_t ranks = rank.on_gpu() ? rank.size() : world.group.island().size();
  const std::size_t slack = rank.on_gpu() ? 2 * kMiB : 64 * kKiB;  // A page for small allocations.
  EXPECT_LE(all, island + ranks * (12 * kMiB + slack));
}

RANK_TEST(Setup, ViewsAndSignalsReachNeighboursByTheirRanksAndNobodyElse) {
  Archipelago world(rank, layouts(rank.size())[1]);
  Group& group = world.group;
  const std::vector<int> island = group.island();
  ASSERT_EQ(island, islands_of(world.labels)[rank.index() % 3]);
  const Buffer buffer = group.allocate(8);
  const auto mine = buffer.local<std::int32_t>();
  rank.device().fill32(mine.data(), 100 + rank.index(), 1, rank.stream());
  group.barrier({.stream = rank.stream()});

  for (int peer = 0; peer < rank.size(); ++peer) {
    const auto get = [&] { group.get(mine.subspan(0, 1), mine.subspan(1), peer, {rank.stream()}); };
    const auto signal = [&] { group.put_signal(peer, {.stream = rank.stream()}); };
    if (std::ranges::count(island, peer) != 0) {
      EXPECT_EQ(first_word(rank, buffer.peer<std::int32_t>(peer)), 100 + peer);
      get();
      EXPECT_EQ(first_word(rank, mine.subspan(1)), 100 + peer);
      signal();
      continue;
    }
    const std::string phrase = concat("rank ", peer, " is on another island");
    for (const auto& error :
         {error_of([&] { return buffer.peer(peer); }), error_of(get),
          error_of([&] { return buffer.signal_pad(peer); }), error_of(signal)}) {
      EXPECT_TRUE(is_error(error, ErrorCode::unsupported, {phrase}));
    }
  }
  for (const int peer : island) group.wait_signal(peer, {.stream = rank.stream()});
  EXPECT_TRUE(is_error(error_of([&] { return buffer.peer(rank.size()); }),
                       ErrorCode::invalid_argument, {"is not a rank"}));
  EXPECT_TRUE(is_error(error_of([&] { group.barrier({.channel = 1}); }), ErrorCode::unsupported));
  group.barrier({.stream = rank.stream()});
  group.synchronize(rank.stream());
}

RANK_TEST(Setup, ABufferFailsOnAllIslandsOrOnNone) {
  Archipelago world(rank, halves(rank.size()));
  Group& group = world.group;
  const bool first = world.labels[rank.index()] == 0;
  EXPECT_TRUE(is_error(error_of([&] { return group.allocate(first ? 64 : 128); }),
                       ErrorCode::mismatch, {"64 bytes", "128 bytes"}));

  const Memory memory = rank.device().allocate(64, MemoryKind::shareable);
  const auto error =
      error_of([&] { return group.rendezvous(rank.index() == 0 ? nullptr : memory.data(), 64); });
  EXPECT_TRUE(is_error(error, rank.index() == 0 ? ErrorCode::invalid_argument : ErrorCode::aborted,
                       {"the pointer is null"}));
  EXPECT_EQ(group.rendezvous(memory.data(), 64).local().data(), memory.data());
}

RANK_TEST(Setup, SplitFindsTheIslandsOfEachPart) {
  const Archipelago world(rank, halves(rank.size()));
  Group group = world.group;
  Group across = group.split(-1 - rank.index() % 2, -rank.index());
  Labels labels;
  for (int other = rank.size() - 1; other >= 0; --other) {
    if (other == rank.index()) {
      EXPECT_EQ(across.rank(), std::ssize(labels));
    }
    if (other % 2 == rank.index() % 2) labels.push_back(world.labels[other]);
  }
  Random random(suite_seed());
  Bench bench(across, rank.stream(), kMiB);
  bench.expect_islands(islands_of(labels));
  EXPECT_TRUE(bench.run(spanning_cases(random, across, 40, 8 * kKiB)));

  const Group within = group.split(world.labels[rank.index()], 0);
  EXPECT_EQ(std::ssize(within.island()), within.size());
}

RANK_TEST(Setup, ABadNetworkIsRefused) {
  Archipelago world(rank, halves(rank.size()));
  const auto with = [&](const auto& change) {
    Network network = world.network;
    change(network);
    return error_of([&] { return Group::from_network(rank.device(), network).split(0, 0); });
  };
  EXPECT_TRUE(is_error(with([](Network& n) { n.exchange = {}; }), ErrorCode::invalid_argument));
  EXPECT_TRUE(is_error(with([](Network& n) { n.size = kMaxNetworkRanks + 1; }),
                       ErrorCode::invalid_argument, {"1024"}));
  EXPECT_TRUE(is_error(with([](Network& n) { n.rank = -1; }), ErrorCode::invalid_argument));
  EXPECT_TRUE(is_error(with([](Network& n) { n.split = {}; }), ErrorCode::unsupported, {"split"}));
}

}  // namespace
}  // namespace symmem::test
