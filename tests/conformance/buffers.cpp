// Symmetric memory and groups: allocation, rendezvous, lifetimes and split.
#include <algorithm>
#include <cstdint>
#include <optional>

#include "conformance/conformance.hpp"
#include "workload/words.hpp"

namespace symmem::test {
namespace {

/// Each rank writes through its own view, and reads the others' through theirs.
void check_views(Rank& rank, const Buffer& buffer, std::uint32_t mark) {
  fill(rank, buffer.local<std::uint32_t>(), mark + rank.index());
  rank.stream().synchronize();
  rank.meet();
  for (int peer = 0; peer < rank.size(); ++peer) {
    EXPECT_TRUE(all_equal(rank, buffer.peer<std::uint32_t>(peer), mark + peer)) << "of " << peer;
  }
  rank.meet();
}

#define SKIP_WITHOUT_PEER_ACCESS()                        \
  if (topology_of(rank.group()) == Topology::host_memory) \
  GTEST_SKIP() << "without peer access, a rendezvous gives no views"

RANK_TEST(Buffers, StartZeroedAndShowEveryPeer) {
  for (const std::size_t bytes : {std::size_t{0}, std::size_t{6}, 70 * kKiB + 1, 70 * kKiB + 1}) {
    const Buffer buffer = rank.group().allocate(bytes, {.signal_pad_bytes = 100});
    EXPECT_EQ(buffer.size(), bytes);
    EXPECT_EQ(buffer.local<float>().size(), bytes / 4);
    EXPECT_EQ(buffer.signal_pad(0).size(), 25);
    EXPECT_TRUE(all_equal(rank, buffer.local(), std::byte{0}));
    check_views(rank, buffer, 100);
    EXPECT_TRUE(all_equal(rank, buffer.signal_pad(rank.index()), 0));
    for (const int peer : {-1, rank.size()}) {
      EXPECT_TRUE(
          is_error(error_of([&] { return buffer.peer(peer); }), ErrorCode::invalid_argument));
    }
    EXPECT_EQ(error_of([&] { return buffer.local().host(); }).has_value(), rank.on_gpu());
  }
}

RANK_TEST(Buffers, RendezvousTakesAnyRangeOnEachRank) {
  SKIP_WITHOUT_PEER_ACCESS();
  const Memory memory = rank.device().allocate(64 * kKiB, MemoryKind::shareable);
  const Span<std::uint32_t> all = memory.span<std::uint32_t>();
  const std::size_t first = 5 + 37 * static_cast<std::size_t>(rank.index());
  const Buffer buffer = rank.group().rendezvous(all.data() + first, 4000);
  EXPECT_EQ(buffer.local<std::uint32_t>().data(), all.data() + first);
  check_views(rank, buffer, 200);
  EXPECT_TRUE(all_equal(rank, all.subspan(0, first), 0));
  EXPECT_TRUE(all_equal(rank, all.subspan(first + 1000), 0));
}

RANK_TEST(Buffers, RepeatingARendezvousReusesItsMapping) {
  SKIP_WITHOUT_PEER_ACCESS();
  const Memory memory = rank.device().allocate(64 * kKiB, MemoryKind::shareable);
  const Buffer first = rank.group().rendezvous(memory.data(), memory.size());
  const Buffer again = rank.group().rendezvous(memory.data(), memory.size());
  for (int peer = 0; peer < rank.size(); ++peer) {
    EXPECT_EQ(again.peer(peer).data(), first.peer(peer).data());
  }
  check_views(rank, again, 300);
}

// Only rank 0 has a new allocation, perhaps at the old one's address.
RANK_TEST(Buffers, ANewAllocationIsNotMistakenForAnOldOne) {
  SKIP_WITHOUT_PEER_ACCESS();
  std::optional<Memory> memory;
  for (std::uint32_t round = 0; round < 3; ++round) {
    if (rank.index() == 0) memory.reset();
    if (!memory) memory = rank.device().allocate(64 * kKiB, MemoryKind::shareable);
    check_views(rank, rank.group().rendezvous(memory->data(), memory->size()), 1000 * (round + 1));
  }
}

RANK_TEST(Buffers, OneAllocationJoinsTwoGroupsAndOutlivesBoth) {
  SKIP_WITHOUT_PEER_ACCESS();
  std::optional<Memory> memory = rank.device().allocate(64 * kKiB, MemoryKind::shareable);
  const Buffer first = rank.group().rendezvous(memory->data(), memory->size());
  const Buffer second = rank.make_group().rendezvous(memory->data(), memory->size());
  memory.reset();
  check_views(rank, second, 400);
  for (int peer = 0; peer < rank.size(); ++peer) {
    EXPECT_TRUE(all_equal(rank, first.peer<std::uint32_t>(peer), 400 + peer));
  }
  rank.meet();
}

// Rank 0 has let go of a buffer whose peers' copies the others pass.
RANK_TEST(Buffers, CollectivesWorkAfterOneRankDropsABuffer) {
  constexpr std::size_t kBytes = 1200 * kKiB;  // Past packets.
  Group& group = rank.group();
  const Buffer kept = group.allocate(kBytes);
  std::optional<Buffer> dropped = group.allocate(kBytes);
  const Span<std::uint32_t> words = (rank.index() == 0 ? kept : *dropped).local<std::uint32_t>();
  if (rank.index() == 0) dropped.reset();
  fill(rank, words, 3);
  rank.meet();
  group.all_reduce(words, words, {.stream = rank.stream()});
  group.synchronize(rank.stream());
  EXPECT_TRUE(all_equal(rank, words, 3 * rank.size()));
  rank.meet();
}

RANK_TEST(Split, OrdersByKeyAndThenByRank) {
  const int color = rank.index() % 2;
  const int members = (rank.size() + 1 - color) / 2;
  const Group backwards = rank.group().split(color, -rank.index());
  EXPECT_EQ(backwards.size(), members);
  EXPECT_EQ(backwards.rank(), members - 1 - rank.index() / 2);
  EXPECT_EQ(backwards.device(), rank.device());
  EXPECT_EQ(rank.group().split(7, 0).rank(), rank.index());
}

RANK_TEST(Split, PartsWorkSideBySideAndSplitAgain) {
  Bench& whole = bench_of(rank);
  const int color = rank.index() % 3 == 0 ? 0 : 1;
  Bench part = make_bench(rank, whole.group().split(color, -rank.index()));
  Bench pair = make_bench(rank, part.group().split(part.group().rank() / 2, 0));
  for (std::uint64_t round = 0; round < 2; ++round) {
    for (Bench* bench : {&part, &whole, &pair}) {
      Random random = shared_random(bench == &whole ? round : 10 * round + color + 2);
      ASSERT_TRUE(bench->run(random_cases(random, bench->group(), effort(60), 128 * kKiB)));
    }
  }
  rank.meet();
}

}  // namespace
}  // namespace symmem::test
