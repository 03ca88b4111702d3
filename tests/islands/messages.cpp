// Sends and receives on several islands follow the rules that they follow on one.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <span>
#include <stdexcept>
#include <thread>
#include <vector>

#include <symmem/arithmetic.hpp>
#include "base/concat.hpp"
#include "harness/errors.hpp"
#include "harness/suite.hpp"
#include "islands/archipelago.hpp"

namespace symmem::test {
namespace {

struct Description {
  std::size_t count;
  DataType type;
  std::uint16_t tag = 0;
};

/// Rank 0 sends to the last rank, which receives `alone`, or in a batch with another message.
void expect_mismatch(Rank& rank, Description sent, Description expected, bool alone) {
  Archipelago world(rank, halves(rank.size()));
  const Memory memory = rank.device().allocate(128);
  const int last = rank.size() - 1;
  const CallOptions options{world.stream, std::chrono::seconds(10)};
  const AnySpan other = memory.span<std::byte>().subspan(64);
  if (rank.index() == 0) {
    std::vector<Send> sends{{{memory.data(), sent.count, sent.type}, last, sent.tag}};
    if (!alone) sends.push_back({other, last});
    std::ignore = error_of([&] { world.group.send_recv(sends, {}, options); });
  } else if (rank.index() == last) {
    std::vector<Recv> receives{{{memory.data(), expected.count, expected.type}, 0, expected.tag}};
    if (!alone) receives.push_back({other, 0});
    const auto error = error_of([&] { world.group.send_recv({}, receives, options); });
    EXPECT_TRUE(is_error(error, ErrorCode::mismatch));
    if (alone || sent.count == expected.count) {
      EXPECT_TRUE(blames(error, ErrorCode::mismatch, 0,
                         {concat("expected ", expected.count, " x ", expected.type),
                          concat("sent ", sent.count, " x ", sent.type)}));
    }
  }
  rank.meet();
}

RANK_TEST(Messages, MustAgreeInTypeCountAndTag) {
  using enum DataType;
  for (const bool alone : {true, false}) {
    expect_mismatch(rank, {4, int32}, {4, float32}, alone);
    expect_mismatch(rank, {4, int32, 1}, {4, int32, 2}, alone);
    expect_mismatch(rank, {0, int32}, {2, int32}, alone);
    expect_mismatch(rank, {2, int32}, {0, int32}, alone);
  }
}

/// Each rank's first third goes to the next rank, and its second to itself. Receives replace both.
void expect_old_data(Rank& rank, Archipelago& world, std::size_t third) {
  const int size = rank.size();
  const int previous = (rank.index() + size - 1) % size;
  const auto words_of = [&](int owner) {
    std::vector<std::uint32_t> words(3 * third);
    std::iota(words.begin(), words.end(), owner << 24);
    return words;
  };
  std::vector<std::uint32_t> words = words_of(rank.index());
  const Memory memory = rank.device().allocate(4 * words.size());
  const auto part = [&](int index) {
    return memory.span<std::uint32_t>().subspan(index * third, third);
  };
  rank.device().copy(memory.data(), words.data(), memory.size(), world.stream);

  const Send sends[] = {{part(0), (rank.index() + 1) % size}, {part(1), rank.index()}};
  const Recv receives[] = {{part(0), rank.index()}, {part(1), previous}};
  world.group.send_recv(sends, receives, {world.stream});
  rank.device().copy(words.data(), memory.data(), memory.size(), world.stream);
  world.group.synchronize(world.stream);

  std::vector<std::uint32_t> wanted = words_of(rank.index());
  std::copy_n(&wanted[third], third, wanted.data());
  std::copy_n(words_of(previous).data(), third, &wanted[third]);
  EXPECT_TRUE(words == wanted) << third << " words a message";
}

RANK_TEST(Messages, SendWhatWasThereBeforeTheBatchsReceives) {
  Archipelago world(rank, halves(rank.size()));
  for (const std::size_t third : {5, 300'001}) expect_old_data(rank, world, third);
}

/// Words in memory that both the device and the test can reach.
struct Words {
  Words(Rank& rank, std::initializer_list<std::int32_t> values)
      : memory(rank.device().allocate(4 * values.size(), MemoryKind::pinned_host)) {
    std::ranges::copy(values, memory.span<std::int32_t>().host().begin());
  }

  [[nodiscard]] Span<std::int32_t> at(std::size_t index) const {
    return memory.span<std::int32_t>().subspan(index, 1);
  }
  [[nodiscard]] std::vector<std::int32_t> values() const {
    const auto words = memory.span<std::int32_t>().host();
    return {words.begin(), words.end()};
  }

  Memory memory;
};

RANK_TEST(Messages, ToOneselfKeepTheirOrderAcrossCalls) {
  Archipelago world(rank, halves(rank.size()));
  const int self = rank.index();
  const Words from(rank, {10, 11, 12});
  const Words to(rank, {-1, -1, -1});
  world.group.send(from.at(0), self, {world.stream});
  world.group.synchronize(world.stream);
  from.at(0).host()[0] = 99;  // The send has ended.

  const Send sends[] = {{from.at(1), self}, {from.at(2), self}};
  const Recv receives[] = {{to.at(0), self}, {to.at(1), self}};
  world.group.send_recv(sends, receives, {world.stream});
  world.group.recv(to.at(2), self, {world.stream});
  world.group.synchronize(world.stream);
  EXPECT_EQ(to.values(), (std::vector{10, 11, 12}));
}

RANK_TEST(Messages, FromOneselfMayComeFromAnotherThread) {
  Archipelago world(rank, halves(rank.size()));
  const Words words(rank, {7, -1});
  const Stream other = rank.device().create_stream();
  const std::jthread sender([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    world.group.send(words.at(0), rank.index(), {other});
  });
  world.group.recv(words.at(1), rank.index(), {world.stream});
  world.group.synchronize(world.stream);
  EXPECT_EQ(words.values(), (std::vector{7, 7}));
}

RANK_TEST(Messages, FromOneselfHaveADeadlineAndMustMatch) {
  const Labels apart = layouts(rank.size()).back();  // So that no rank sees another's fault.
  const Words words(rank, {7, -1});
  const int self = rank.index();

  Archipelago unsent(rank, apart);
  const CallOptions brief{unsent.stream, std::chrono::milliseconds(30)};
  EXPECT_TRUE(blames(error_of([&] { unsent.group.recv(words.at(1), self, brief); }),
                     ErrorCode::timeout, self, {"from itself"}));

  for (const bool in_one_call : {true, false}) {
    Archipelago world(rank, apart);
    const Send sends[] = {{words.at(0), self, 1}};
    const Recv receives[] = {{words.at(1), self, 2}};
    const auto error = error_of([&] {
      if (!in_one_call) world.group.send_recv(sends, {}, {world.stream});
      world.group.send_recv(std::span(sends, in_one_call ? 1 : 0), receives, {world.stream});
    });
    EXPECT_TRUE(blames(error, ErrorCode::mismatch, self, {"tag"}));
  }
  EXPECT_EQ(words.values(), (std::vector{7, -1}));
}

// The block is large enough for the allocator to unmap it when it is freed.
RANK_TEST(Messages, LeaveTheirScratchToANetworkThatFailed) {
  if (rank.on_gpu()) GTEST_SKIP() << "the network's late write is the host's";
  Archipelago world(rank, layouts(rank.size()).back());
  MessageBatch::Message pending{};
  world.network.exchange = [&](const MessageBatch& batch) {
    pending = batch.receives.back();
    throw std::runtime_error("cable cut");
  };
  Group group = Group::from_network(rank.device(), world.network);
  const Memory memory = rank.device().allocate(40 * kMiB);
  const int peer = (rank.index() + 1) % rank.size();
  const Send sends[] = {{memory.span<std::byte>(), peer}};
  const Recv receives[] = {{memory.span<std::byte>(), peer}};
  EXPECT_TRUE(is_error(error_of([&] { group.send_recv(sends, receives); }), ErrorCode::system));

  ASSERT_EQ(pending.bytes, memory.size());
  EXPECT_NE(pending.data, memory.data());
  static_cast<volatile char*>(pending.data)[pending.bytes - 1] = 1;
}

}  // namespace
}  // namespace symmem::test
