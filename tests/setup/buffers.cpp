// Rendezvous of host memory, and finding a buffer by address.
#include <algorithm>
#include <optional>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/group.hpp"
#include "setup/support.hpp"

namespace symmem::test {
namespace {

Memory shareable(std::size_t bytes) { return Device::cpu().allocate(bytes, MemoryKind::shareable); }

std::byte* at(const Memory& memory, std::size_t offset) {
  return memory.span<std::byte>().data() + offset;
}

/// Collective. Each rank writes its own copy and pad, and reads everyone's in all the ways it can.
void expect_shared(Group& group, const Buffer& buffer, int salt) {
  const BufferHandle& handle = buffer.handle();
  const auto mark = [&](int rank) { return static_cast<std::byte>(salt + rank); };
  std::ranges::fill(buffer.local().host(), mark(group.rank()));
  std::ranges::fill(buffer.signal_pad<std::byte>(group.rank()).host(), ~mark(group.rank()));
  group.barrier();
  for (int peer = 0; peer < group.size(); ++peer) {
    EXPECT_EQ(std::ranges::count(buffer.peer(peer).host(), mark(peer)), std::ssize(buffer.local()));
    EXPECT_EQ(handle.data[peer][handle.size - 1], mark(peer));
    EXPECT_EQ(handle.data.table[peer], buffer.peer(peer).data());
    EXPECT_EQ(handle.signal_pad[peer][handle.signal_pad_size - 1], ~mark(peer));
    EXPECT_EQ(handle.signal_pad.table[peer], buffer.signal_pad<std::byte>(peer).data());
  }
  group.barrier();
}

TEST(Rendezvous, IsFlatUnlessOffsetsDiffer) {
  run_both_ways(3, [](Rank& rank) {
    Group& group = rank.group();
    const Memory memory = shareable(10'000 * (rank.index() + 1));
    const Buffer flat = group.rendezvous(at(memory, 5001), 777);
    EXPECT_NE(flat.handle().data.stride, 0U);
    EXPECT_EQ(flat.local().data(), at(memory, 5001));
    expect_shared(group, flat, 10);
    EXPECT_TRUE(is_error(error_of([&] { return flat.local<int>(); }), ErrorCode::invalid_argument,
                         {"aligned"}));

    const Buffer ragged =
        group.rendezvous(at(memory, 100 * rank.index()), 1000, {.signal_pad_bytes = 3});
    EXPECT_EQ(ragged.handle().data.stride, 0U);
    expect_shared(group, ragged, 20);
    expect_shared(group, group.allocate(1001), 30);
  });
}

TEST(Rendezvous, ReusesTheMappingOfTheSameAllocations) {
  run_both_ways(2, [](Rank& rank) {
    Group& group = rank.group();
    const int peer = 1 - rank.index();
    const Memory memory = shareable(8192);
    const Buffer whole = group.rendezvous(memory.data(), 8192);
    EXPECT_EQ(&group.rendezvous(memory.data(), 8192).handle(), &whole.handle());

    std::optional<Buffer> part = group.rendezvous(at(memory, 4000), 100);
    EXPECT_EQ(part->peer(peer).data(), whole.peer(peer).data() + 4000);
    if (rank.index() == 0) part.reset();
    const Buffer again = group.rendezvous(at(memory, 4000), 100);
    EXPECT_EQ(again.peer(peer).data(), whole.peer(peer).data() + 4000);
    expect_shared(group, again, 1);
  });
}

TEST(Rendezvous, IsNotFooledByAReusedAddress) {
  run_both_ways(2, [](Rank& rank) {
    std::optional<Memory> memory;
    std::vector<Buffer> kept;
    for (int round = 0; round < 10; ++round) {
      if (rank.index() == 1) memory.reset();
      if (!memory) memory = shareable(4096);
      const Buffer buffer = rank.group().rendezvous(memory->data(), 4096);
      expect_shared(rank.group(), buffer, 5 * round);
      if (rank.index() == 0) kept.push_back(buffer);
    }
  });
}

TEST(Rendezvous, OneAllocationJoinsSeveralGroupsAndOutlivesItsOwners) {
  run_both_ways(4, [](Rank& rank) {
    std::optional<Group> world = rank.make_group();
    Group pair = world->split(rank.index() / 2, 0);
    std::optional<Buffer> first = world->allocate(4096);
    const Buffer second = pair.rendezvous(first->local().data() + 64, 64);
    std::optional<Memory> memory = shareable(64);
    const Buffer third = pair.rendezvous(memory->data(), 64);

    expect_shared(pair, second, 10 * (rank.index() / 2));
    world->barrier();
    EXPECT_EQ(first->peer(3).host()[64], std::byte{11});
    world->barrier();
    world.reset();
    first.reset();
    memory.reset();
    expect_shared(pair, second, 40);
    expect_shared(pair, third, 50);
  });
}

TEST(Rendezvous, SaysWhyMemoryCannotBeShared) {
  run_both_ways(2, [](Rank& rank) {
    const Memory memory = shareable(4096);
    std::vector<std::byte> heap(64);
    const auto refused = [&](void* data, std::string_view phrase) {
      const bool odd = rank.index() == 1;
      return is_error(
          error_of([&] { return rank.group().rendezvous(odd ? data : memory.data(), 64); }),
          odd ? ErrorCode::invalid_argument : ErrorCode::aborted, {phrase});
    };
    EXPECT_TRUE(refused(heap.data(), "MemoryKind::shareable"));
    EXPECT_TRUE(refused(at(memory, 4033), "past the end"));
    EXPECT_TRUE(refused(nullptr, "null"));
    expect_working(rank.group());
  });
}

TEST(Locate, MatchesASearchOfEveryBuffer) {
  constexpr std::size_t kBytes = 1000;
  Group group = Group::for_threads(std::vector{Device::cpu()})[0];
  const Memory memory = shareable(kBytes);
  std::vector<Buffer> buffers;
  std::mt19937_64 random(3);  // NOLINT(bugprone-random-generator-seed): a failure repeats.
  for (int step = 0; step < 300; ++step) {
    const std::size_t start = random() % kBytes;
    buffers.push_back(group.rendezvous(at(memory, start), 1 + random() % (kBytes - start)));
    if (buffers.size() > 6) buffers.erase(buffers.begin() + static_cast<int>(random() % 7));

    for (int probe = 0; probe < 100; ++probe) {
      const std::byte* data = at(memory, random() % kBytes);
      const std::size_t bytes = 1 + random() % 200;
      const auto holds = [&](const Buffer& buffer) {
        const std::byte* begin = buffer.local().data();
        return begin <= data && data + bytes <= begin + buffer.size();
      };
      const runtime::Location found = runtime::Group::of(group).locate(data, bytes);
      ASSERT_EQ(found.operand.buffer != 0, std::ranges::any_of(buffers, holds));
      if (found.operand.buffer == 0) continue;
      ASSERT_EQ(found.pin->copy_at(0) + found.operand.offset, data);
      ASSERT_LE(found.operand.offset + bytes, found.pin->handle().size);
    }
  }
  EXPECT_EQ(runtime::Group::of(group).locate(buffers[0].local().data(), SIZE_MAX).operand.buffer,
            0U);
}

TEST(Locate, GivesABufferTheSameIdOnAllRanks) {
  run_both_ways(3, [](Rank& rank) {
    std::vector<Buffer> buffers;
    std::uint64_t last = 0;
    for (int round = 0; round < 5; ++round) {
      if (round % 3 == rank.index()) buffers.clear();
      const Buffer& buffer = buffers.emplace_back(rank.group().allocate(64));
      const auto id =
          runtime::Group::of(rank.group()).locate(buffer.local().data(), 64).operand.buffer;
      EXPECT_EQ(rank.gather(id), std::vector(3, id));
      EXPECT_GT(id, std::exchange(last, id));
    }
  });
}

TEST(Locate, ABufferMayBeDroppedWhileItsMemoryIsInACall) {
  run_both_ways(2, [](Rank& rank) {
    constexpr std::size_t kCount = 16 << 10;
    const Memory memory = shareable(kCount * sizeof(int));
    const std::span<int> values = memory.span<int>().host();
    for (int round = 0; round < 100; ++round) {
      std::optional<Buffer> buffer = rank.group().rendezvous(memory.data(), memory.size());
      std::ranges::fill(values, round + rank.index());
      const std::jthread dropper([&] { buffer.reset(); });
      rank.group().all_reduce(values, values);
      ASSERT_EQ(std::ranges::count(values, 2 * round + 1), std::ssize(values));
    }
  });
}

}  // namespace
}  // namespace symmem::test
