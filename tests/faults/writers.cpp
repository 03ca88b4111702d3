// Host ranks store to their peers' outputs in pieces, so that a fault can stop them.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <numeric>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "faults/faults.hpp"
#include "harness/background.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;
using Words = std::span<std::uint32_t>;

constexpr std::size_t kShare = kMiB;  // Words of the output that each rank writes.
constexpr std::uint32_t kReused = 0xC0FFEE;

/// Holds up the thread that first touches a page, through this process's mapping of it.
class Snare {
 public:
  Snare(void* page, std::chrono::milliseconds delay) {
    page_ = page;
    delay_ = delay;
    sprung_ = false;
    before_ = std::signal(SIGSEGV, [](int) {
      sprung_ = true;
      std::this_thread::sleep_for(delay_);
      ::mprotect(page_, 1, PROT_READ | PROT_WRITE);
    });
    EXPECT_EQ(::mprotect(page, 1, PROT_NONE), 0);
  }
  Snare(const Snare&) = delete;
  Snare& operator=(const Snare&) = delete;
  ~Snare() { std::signal(SIGSEGV, before_); }

  static void wait_until_sprung() {
    for (int naps = 0; naps < 10'000 && !sprung_; ++naps) std::this_thread::sleep_for(1ms);
  }

 private:
  static inline void* page_;
  static inline std::chrono::milliseconds delay_;
  static inline std::atomic<bool> sprung_;
  void (*before_)(int);
};

/// A dispatch that does what an all-gather would: each rank's one token names every rank's expert.
struct Everywhere {
  explicit Everywhere(const Group& group)
      : router(group, {.experts = group.size(),
                       .top_k = group.size(),
                       .hidden = kShare,
                       .max_tokens = 1,
                       .type = DataType::float32}),
        ids(group.size()) {
    std::iota(ids.begin(), ids.end(), 0);
  }

  void dispatch(Words token, Words rows) {
    Route route = router.route(std::span(ids));
    router.dispatch(route, {.tokens = token, .rows = rows});
  }

  Router router;
  std::vector<std::int32_t> ids;
};

enum class Writer { all_reduce, all_gather, dispatch };

/// Rank 0 stalls for `delay` as it starts to read its input, and the group is aborted meanwhile.
/// Returns how many bytes of this rank's output were written after its call had thrown.
std::size_t late_bytes(Rank& rank, Writer writer, std::chrono::milliseconds delay) {
  Group group = doomed_group(rank);
  Everywhere everywhere(group);
  const bool reduces = writer == Writer::all_reduce;
  const std::size_t count = kShare * group.size();
  const Buffer buffer = group.allocate(2 * count * sizeof(std::uint32_t));
  const Memory unshared =
      rank.device().allocate(kShare * sizeof(std::uint32_t), MemoryKind::shareable);
  const Words output = buffer.local<std::uint32_t>().host().first(count);
  const Words input = reduces ? buffer.local<std::uint32_t>().host().last(count)
                              : unshared.span<std::uint32_t>().host();
  const auto call = [&] {
    switch (writer) {
      case Writer::all_reduce: group.all_reduce(input, output); break;
      case Writer::all_gather: group.all_gather(input, output); break;
      case Writer::dispatch: everywhere.dispatch(input, output); break;
    }
  };
  rank.meet();

  if (rank.index() == 0) {
    const Snare snare(input.data(), delay);
    Background aborter([&] {
      Snare::wait_until_sprung();
      group.abort();
    });
    EXPECT_TRUE(is_error(error_of(call), ErrorCode::aborted));
    aborter.join();
  } else {
    EXPECT_TRUE(is_error(error_of(call), ErrorCode::aborted));
  }
  std::ranges::fill(output, kReused);
  rank.meet();
  return (count - std::ranges::count(output, kReused)) * sizeof(std::uint32_t);
}

RANK_TEST(Writers, AFailedCallWaitsForAPeerThatIsWritingItsOutput) {
  NEEDS_PROCESSES();
  if (rank.on_gpu()) GTEST_SKIP() << "it is about the host's protocols";
  EXPECT_EQ(late_bytes(rank, Writer::all_reduce, 100ms), 0U);
  EXPECT_EQ(late_bytes(rank, Writer::all_gather, 100ms), 0U);
  EXPECT_EQ(late_bytes(rank, Writer::dispatch, 100ms), 0U);
}

RANK_TEST(Writers, ARankThatWasStoppedForLongWritesOnePieceAtMost) {
  NEEDS_PROCESSES();
  if (rank.on_gpu()) GTEST_SKIP() << "it is about the host's protocols";
  EXPECT_LE(late_bytes(rank, Writer::all_reduce, 1s), 256 * kKiB);
  EXPECT_LE(late_bytes(rank, Writer::dispatch, 1s), 256 * kKiB);
}

// Rank 0 has no room for the last rank's row. The last rank stores first, while rank 0 is stalled
// on the counts of its route, and so before rank 0 can find its mistake.
RANK_TEST(Writers, ADispatchStoresNothingPastAPeersRows) {
  NEEDS_RANKS(2);
  NEEDS_PROCESSES();
  if (rank.on_gpu()) GTEST_SKIP() << "it is about the host's protocols";
  Group group = doomed_group(rank);
  Everywhere everywhere(group);
  const Buffer buffer = group.allocate(group.size() * kShare * sizeof(std::uint32_t));
  const Words all = buffer.local<std::uint32_t>().host();
  const Words rows = rank.index() == 0 ? all.first(all.size() - kShare) : all;
  const Memory storage =
      rank.device().allocate(everywhere.router.route_bytes(1), MemoryKind::shareable);
  Route route = everywhere.router.route(std::span(everywhere.ids), storage.span<std::byte>());
  std::vector<std::uint32_t> token(kShare, 1);
  std::ranges::fill(all, kReused);
  rank.meet();

  std::optional<Snare> snare;
  if (rank.index() == 0) snare.emplace(storage.data(), 100ms);
  const auto call = [&] {
    everywhere.router.dispatch(route, {.tokens = Words(token), .rows = rows});
  };
  EXPECT_TRUE(is_error(error_of(call), snare ? ErrorCode::invalid_argument : ErrorCode::aborted,
                       {"but rows holds"}));
  rank.meet();
  const Words beyond = all.subspan(rows.size());
  EXPECT_EQ(std::ranges::count(beyond, kReused), std::ssize(beyond));
}

RANK_TEST(Writers, APushOfSeveralPiecesArrivesWhole) {
  if (rank.on_gpu()) GTEST_SKIP() << "it is about the host's protocols";
  constexpr std::size_t kLength = 4 * kMiB + 1001;
  Group& group = rank.group();
  const Buffer buffer = group.allocate(group.size() * kLength * sizeof(std::uint32_t));
  const Words output = buffer.local<std::uint32_t>().host();
  std::vector<std::uint32_t> input(kLength);
  std::iota(input.begin(), input.end(), group.rank() * kLength + 1);
  group.all_gather(Words(input), output);
  for (std::size_t index = 0; index < output.size(); ++index) {
    if (output[index] != index + 1) FAIL() << "word " << index << " is " << output[index];
  }
}

}  // namespace
}  // namespace symmem::test
