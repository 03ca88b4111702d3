// What goes wrong in each of the GPU's protocols for send and receive.
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <thread>

#include <symmem/adapter.hpp>

#include "base/concat.hpp"
#include "faults/faults.hpp"
#include "workload/words.hpp"

#define NEEDS_A_GPU_PAIR() \
  if (!rank.on_gpu() || rank.size() < 2) GTEST_SKIP() << "it needs --device=cuda and 2 ranks"

namespace symmem::test {
namespace {

using WordSpan = Span<std::uint32_t>;

constexpr std::uint32_t kSent = 42;
constexpr std::uint32_t kUntouched = 0xC0FFEE;

/// In words: of a short and of a longer eager message, and of a rendezvous.
constexpr std::array<std::size_t, 3> kCounts{250, 24 * kKiB, 1 * kMiB};

/// A group that may fail, in which rank 0 sends from a buffer and rank 1 receives into it.
struct Pair {
  explicit Pair(Rank& own, std::size_t count = kCounts.back() + 1, const GroupOptions& options = {})
      : rank(own),
        group(doomed_group(rank, options)),
        buffer(group.allocate(count * sizeof(std::uint32_t))),
        words(buffer.local<std::uint32_t>()) {
    fill(rank, words, sends() ? kSent : kUntouched);
    rank.stream().synchronize();
    rank.meet();
  }

  [[nodiscard]] bool sends() const { return rank.index() == 0; }
  [[nodiscard]] bool receives() const { return rank.index() == 1; }

  std::optional<Error> send(std::size_t count, std::optional<Timeout> timeout = {}) {
    return error_of([&] {
      group.send(words.subspan(0, count), 1, {rank.stream(), timeout});
      group.synchronize(rank.stream());
    });
  }

  std::optional<Error> receive(std::size_t count) {
    return error_of([&] {
      group.recv(words.subspan(0, count), 0, {rank.stream()});
      group.synchronize(rank.stream());
    });
  }

  void post_and_withdraw(std::size_t count) {
    post(group, 1, {}, std::array{Recv{words.subspan(0, count), 0}}, {rank.stream()});
    withdraw_receives(group, 1);
    group.synchronize(rank.stream());
  }

  Rank& rank;
  Group group;
  Buffer buffer;
  WordSpan words;
};

RANK_TEST(CudaMessageFaults, EndsThatDisagreeAreToldWhateverTheirProtocols) {
  NEEDS_A_GPU_PAIR();
  for (const std::size_t shorter : kCounts) {
    for (const std::size_t expected : kCounts) {
      const std::size_t sent = shorter + 1;
      Pair pair(rank);
      if (pair.sends()) static_cast<void>(pair.send(sent));
      const std::optional<Error> error =
          pair.receives() ? pair.receive(expected) : await_fault(pair.group);
      EXPECT_TRUE(is_error(error, ErrorCode::mismatch,
                           {concat("expected ", expected, " x"), concat("sent ", sent, " x")}));
      rank.meet();
      if (pair.receives()) {
        EXPECT_TRUE(all_equal(rank, pair.words, kUntouched));
      }
      rank.meet();
    }
  }
}

RANK_TEST(CudaMessageFaults, AReceiveThatWasWithdrawnIsNeverWritten) {
  NEEDS_A_GPU_PAIR();
  for (const std::size_t count : kCounts) {
    Pair pair(rank);
    if (pair.receives()) pair.post_and_withdraw(count);
    rank.meet();
    if (pair.sends()) {
      const std::optional<Error> error = pair.send(count, short_timeout(rank));
      EXPECT_TRUE(count == kCounts.back() ? blames(error, ErrorCode::timeout, 1)
                                          : testing::AssertionResult(!error));
    }
    rank.meet();
    if (pair.receives()) {
      EXPECT_TRUE(all_equal(rank, pair.words, kUntouched));
    }
    rank.meet();
  }
}

// One block takes milliseconds over this message, so the receive learns that it is withdrawn while
// its sender writes in place.
RANK_TEST(CudaMessageFaults, AWithdrawnReceiveOutlastsASenderThatWritesToIt) {
  NEEDS_A_GPU_PAIR();
  constexpr std::size_t kLongest = 64 * kMiB;
  constexpr std::size_t kTail = 64 * kKiB;
  Pair pair(rank, kLongest, {.max_blocks = 1});
  const WordSpan tail = pair.words.subspan(kLongest - kTail, kTail);
  if (pair.sends()) pair.group.send(pair.words, 1, {rank.stream()});
  rank.meet();
  if (pair.receives()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));  // The sender's kernel starts.
    pair.post_and_withdraw(kLongest);
    EXPECT_TRUE(all_equal(rank, tail, kSent));
  }
  pair.group.synchronize(rank.stream());
  rank.meet();
}

RANK_TEST(CudaMessageFaults, ALaneThatWasWithdrawnTakesNoLaterReceive) {
  NEEDS_A_GPU_PAIR();
  Pair pair(rank);
  if (pair.receives()) pair.post_and_withdraw(kCounts[0]);
  rank.meet();
  if (pair.sends()) {
    EXPECT_FALSE(pair.send(kCounts[0]));
  }
  rank.meet();
  if (pair.receives()) {
    EXPECT_TRUE(is_error(pair.receive(kCounts[0]), ErrorCode::invalid_argument, {"overlaps"}));
    EXPECT_TRUE(all_equal(rank, pair.words, kUntouched));
  }
  rank.meet();
}

// Nobody sends, so the first receive cannot end. The shared lane is not the second call's first.
RANK_TEST(CudaMessageFaults, TwoCallsInOneLaneAtOnceAreAnError) {
  NEEDS_A_GPU_PAIR();
  const Stream second = rank.create_stream();
  for (const std::size_t count : kCounts) {
    Pair pair(rank);
    if (pair.receives()) {
      const auto overlap = [&] {
        const WordSpan words = pair.words.subspan(1, count);
        pair.group.recv(words, 0, {rank.stream()});
        pair.group.send_recv(std::array{Send{pair.words.subspan(0, 1), 0}},
                             std::array{Recv{words, 0}}, {second});
        pair.group.synchronize(second);
      };
      EXPECT_TRUE(is_error(error_of(overlap), ErrorCode::invalid_argument,
                           {"overlaps another transfer with rank 0"}));
      EXPECT_TRUE(error_of([&] { pair.group.synchronize(rank.stream()); }));
    }
    rank.meet();
  }
}

// The sender gave up, and may have reused its operand, so its request must deliver nothing.
RANK_TEST(CudaMessageFaults, AReceiveThatComesAfterItsSenderGaveUpFails) {
  NEEDS_A_GPU_PAIR();
  Pair pair(rank);
  if (pair.sends()) {
    EXPECT_TRUE(blames(pair.send(kCounts.back(), short_timeout(rank)), ErrorCode::timeout, 1));
  }
  rank.meet();
  if (pair.receives()) {
    EXPECT_TRUE(is_error(pair.receive(kCounts.back()), ErrorCode::timeout));
    EXPECT_TRUE(all_equal(rank, pair.words, kUntouched));
  }
  rank.meet();
}

}  // namespace
}  // namespace symmem::test
