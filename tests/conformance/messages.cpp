// The GPU's protocols for send and receive, at their limits and side by side.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <thread>
#include <vector>

#include "collectives/send_recv/gpu/layout.hpp"
#include "conformance/conformance.hpp"
#include "workload/crowding.hpp"
#include "workload/cuda.hpp"
#include "workload/words.hpp"

#define NEEDS_A_GPU() \
  if (!rank.on_gpu()) GTEST_SKIP() << "it needs --device=cuda"

namespace symmem::test {
namespace {

using MessageLayout = gpu::messages::Layout;
using WordSpan = Span<std::uint32_t>;

constexpr std::size_t kBenchBytes = 40 * kMiB;
constexpr std::uint32_t kUnwritten = 0xDEAD;

/// What docs/reference/collectives.md promises of the sends that need not wait.
std::size_t eager_bytes(const Rank& rank) { return 4 * kMiB / rank.size() / 8 * 8; }

/// Eager messages that are short, long, and too long for one slot of the ring; and a rendezvous.
std::array<std::size_t, 4> protocol_sizes(const Rank& rank) {
  return {1000, eager_bytes(rank) / 4, eager_bytes(rank) - 8, eager_bytes(rank) * 5 / 2};
}

Case message_case(Kind kind, std::size_t bytes, Placement placement) {
  return {.kind = kind, .type = DataType::uint8, .count = bytes, .root = 1, .placement = placement};
}

/// Pairs, and then all ranks at once, whose long receives compete for the pool.
std::vector<Case> every_protocol(const Rank& rank, Placement placement) {
  std::vector<Case> cases;
  for (const Kind kind : {Kind::send, Kind::send_recv}) {
    for (const std::size_t bytes : protocol_sizes(rank)) {
      cases.push_back(message_case(kind, bytes, placement));
      cases.back().phase = cases.size();
    }
  }
  return cases;
}

struct LargeBench {
  explicit LargeBench(Rank& rank) : bench(make_bench(rank, rank.make_group(), kBenchBytes)) {}

  Bench bench;
};

Bench& large_bench(Rank& rank) { return rank.fixture<LargeBench>().bench; }

int next_rank(const Rank& rank) { return (rank.index() + 1) % rank.size(); }
int previous_rank(const Rank& rank) { return (rank.index() + rank.size() - 1) % rank.size(); }

/// Each size at which a message is cut in another way, and its neighbours.
std::vector<std::size_t> limits_of(const MessageLayout& layout) {
  const std::size_t stripes = layout.stripes;
  std::vector<std::size_t> sizes{0};
  const std::size_t least = std::size_t{gpu::messages::kLeastRuns} * gpu::messages::kRunBytes;
  for (const std::size_t limit :
       {std::size_t{4}, least, stripes * least * 4, stripes * layout.ring_slot_bytes(),
        layout.eager_limit(), stripes * layout.pool_slot_bytes * 2, 6 * kMiB}) {
    sizes.insert(sizes.end(), {limit - 1, limit, limit + 1});
  }
  return sizes;
}

RANK_TEST(CudaMessages, EachProtocolAtItsLimits) {
  NEEDS_A_GPU();
  Random random = shared_random('l');
  // The last is a rank's share of an H100 among eight. Where ranks get fewer, limits are missed.
  for (const int blocks : {1, 3, 16}) {
    Bench bench = make_bench(rank, rank.make_group({.max_blocks = blocks}), kBenchBytes);
    std::vector<Case> cases;
    for (const std::size_t bytes : limits_of(MessageLayout::of(rank.size(), blocks))) {
      for (const Placement placement :
           {Placement::symmetric, Placement::ordinary, Placement::mixed}) {
        const bool everyone = bytes * rank.size() <= 8 * kMiB && random.one_in(2);
        Case call = message_case(everyone ? Kind::send_recv : Kind::send, bytes, placement);
        call.seed = call.phase = cases.size();
        cases.push_back(call);
      }
    }
    ASSERT_TRUE(bench.run(cases)) << blocks << " blocks";
    rank.meet();
  }
}

RANK_TEST(CudaMessages, EachProtocolInEachPlacement) {
  NEEDS_A_GPU();
  for (const Placement placement : kPlacements) {
    std::vector<Case> cases = every_protocol(rank, placement);
    for (Case& call : cases) call.scribble = true;
    ASSERT_TRUE(large_bench(rank).run(cases, slow_down(rank, static_cast<int>(placement))));
  }
}

RANK_TEST(CudaMessages, ProtocolsFollowEachOtherInALane) {
  NEEDS_A_GPU();
  Bench bench = make_bench(rank, rank.make_group({}, {{"SYMMEM_JITTER", "5"}}), kBenchBytes);
  Random random = shared_random('f');
  std::vector<Case> cases;
  for (std::size_t number = 0; number < effort(40); ++number) {
    const std::size_t bytes = protocol_sizes(rank)[random.below(4U)] * 3 / 5;
    Case call = message_case(Kind::send_recv, bytes, kPlacements[random.below(kPlacements.size())]);
    call.rows = 1 + random.below(3U);
    call.uneven = true;
    call.seed = call.phase = number;
    cases.push_back(call);
  }
  ASSERT_TRUE(bench.run(cases));
  rank.meet();
}

RANK_TEST(CudaMessages, CountsPassTheSignBitAndTheWrap) {
  NEEDS_A_GPU();
  Bench bench = make_bench(rank, rank.make_group(), kBenchBytes);
  for (const Placement placement : {Placement::ordinary, Placement::symmetric}) {
    fast_forward(rank, bench.group(), (std::uint64_t{1} << 31) - 7);
    ASSERT_TRUE(bench.run(every_protocol(rank, placement), slow_down(rank, 1)));
  }
  rank.meet();
}

RANK_TEST(CudaMessages, EachProtocolReplaysFromAGraph) {
  NEEDS_A_GPU();
  Bench& bench = large_bench(rank);
  for (const Placement placement : {Placement::symmetric, Placement::ordinary}) {
    std::vector<Case> cases;
    for (const std::size_t bytes : protocol_sizes(rank)) {
      cases.push_back(message_case(Kind::send_recv, bytes, placement));
    }
    bench.prepare(cases);
    const Graph graph(rank, rank.stream(), [&] { bench.issue_all(); });
    for (int replay = 0; replay < 3; ++replay) {
      for (Case& call : cases) call.phase += 101;
      bench.prepare(cases);
      graph.replay();
      ASSERT_TRUE(bench.check()) << "in replay " << replay;
    }
    rank.meet();
  }
}

// A call recalls its blocks after 20 ms, or a nanosecond for each of its bytes if that is more.
RANK_TEST(CudaMessages, ALeaderFinishesWhatItsRecalledBlocksBegan) {
  NEEDS_A_GPU();
  const auto be_late = [&] {
    rank.stream().synchronize();
    rank.meet();
    if (rank.index() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(30));
  };
  for (const Placement placement : {Placement::symmetric, Placement::ordinary}) {
    std::vector<Case> cases = every_protocol(rank, placement);
    cases.push_back(message_case(Kind::send_recv, 10 * kKiB, placement));
    ASSERT_TRUE(large_bench(rank).run(cases, be_late));
  }
}

RANK_TEST(CudaMessages, EachProtocolFinishesOnOneSmARank) {
  if (!rank.on_gpu() || rank.layout().as != As::threads || rank.size() > 4 ||
      !has_the_whole_gpu()) {
    GTEST_SKIP() << "it needs --device=cuda and up to 4 threads, with the whole GPU";
  }
  Bench& bench = large_bench(rank);
  rank.meet();
  const auto crowded = crowd(rank.device(), rank.size());
  for (const Placement placement : {Placement::symmetric, Placement::ordinary}) {
    ASSERT_TRUE(bench.run(every_protocol(rank, placement)));
  }
}

RANK_TEST(CudaMessages, SmallAndMediumSendsEndBeforeTheirReceivesBegin) {
  NEEDS_A_GPU();
  Group& group = bench_of(rank).group();
  const std::size_t most = eager_bytes(rank) / sizeof(std::uint32_t);
  const Memory memory = rank.device().allocate(eager_bytes(rank));
  const CallOptions how{rank.stream()};
  std::uint32_t value = 0;
  using Counts = std::vector<std::size_t>;
  for (const Counts& counts : {Counts{0, 1}, Counts{250, most / 3}, Counts{most / 3, most / 3},
                               Counts{most}, Counts{1}, Counts{most}}) {
    const auto words = [&](std::size_t n) {
      return memory.span<std::uint32_t>().subspan(0, counts[n]);
    };
    rank.meet();
    for (std::size_t n = 0; n < counts.size(); ++n) {
      fill(rank, words(n), value + n + rank.index());
      group.send(words(n), next_rank(rank), how);
    }
    group.synchronize(rank.stream());
    rank.meet();
    for (std::size_t n = 0; n < counts.size(); ++n) {
      fill(rank, words(n), kUnwritten);
      group.recv(words(n), previous_rank(rank), how);
      EXPECT_TRUE(all_equal(rank, words(n), value + n + previous_rank(rank))) << counts[n];
    }
    value += 100;
  }
  rank.meet();
}

RANK_TEST(CudaMessages, ASendAndAReceiveRunOnTwoStreams) {
  NEEDS_A_GPU();
  Group& group = bench_of(rank).group();
  Stream& second = second_stream(rank);
  const std::size_t most = protocol_sizes(rank).back() / sizeof(std::uint32_t);
  const Buffer buffer = group.allocate(2 * most * sizeof(std::uint32_t));
  const Memory memory = rank.device().allocate(buffer.size());
  for (const WordSpan words : {buffer.local<std::uint32_t>(), memory.span<std::uint32_t>()}) {
    for (const std::size_t bytes : protocol_sizes(rank)) {
      const WordSpan sent = words.subspan(0, bytes / sizeof(std::uint32_t));
      const WordSpan received = words.subspan(most, sent.size());
      fill(rank, sent, rank.index());
      fill(rank, received, kUnwritten);
      rank.stream().synchronize();
      rank.meet();
      group.recv(received, previous_rank(rank), {second});
      group.send(sent, next_rank(rank), {rank.stream()});
      group.synchronize(second);
      EXPECT_TRUE(all_equal(rank, received, previous_rank(rank))) << bytes;
    }
  }
  rank.meet();
}

// Rank 0 has dropped the buffer, and with it its mapping of the receiver's operand.
RANK_TEST(CudaMessages, ALongSendReachesABufferThatItsSenderHasDropped) {
  NEEDS_A_GPU();
  if (rank.size() == 1) GTEST_SKIP() << "it needs several ranks";
  Group& group = bench_of(rank).group();
  const Buffer kept = group.allocate(protocol_sizes(rank).back());
  std::optional<Buffer> dropped = group.allocate(kept.size());
  if (rank.index() == 0) {
    dropped.reset();
    fill(rank, kept.local<std::uint32_t>(), 42);
  } else {
    fill(rank, kept.local<std::uint32_t>(), kUnwritten);
  }
  rank.stream().synchronize();
  rank.meet();
  if (rank.index() == 0) group.send(kept.local<std::uint32_t>(), 1, {rank.stream()});
  if (rank.index() == 1) {
    group.recv(dropped->local<std::uint32_t>(), 0, {rank.stream()});
    EXPECT_TRUE(all_equal(rank, dropped->local<std::uint32_t>(), 42));
    EXPECT_TRUE(all_equal(rank, kept.local<std::uint32_t>(), kUnwritten));
  }
  group.synchronize(rank.stream());
  rank.meet();
}

// Odd ranks list the buffers backwards, so the two ends number them differently.
RANK_TEST(CudaMessages, ABatchMayLieInManyBuffers) {
  NEEDS_A_GPU();
  Group& group = bench_of(rank).group();
  const std::size_t count = eager_bytes(rank) / 2;
  constexpr int kBuffers = gpu::messages::kMaxBuffers + 2;
  std::vector<Buffer> buffers;
  buffers.reserve(kBuffers);
  for (int index = 0; index < kBuffers; ++index) {
    buffers.push_back(group.allocate(2 * count * sizeof(std::uint32_t)));
  }
  if (rank.index() % 2 == 1) std::ranges::reverse(buffers);
  const auto half = [&](std::size_t buffer, std::size_t which) {
    return buffers[buffer].local<std::uint32_t>().subspan(which * count, count);
  };
  std::vector<Send> sends;
  std::vector<Recv> receives;
  for (std::size_t index = 0; index < buffers.size(); ++index) {
    fill(rank, half(index, 0), 100 * index + rank.index() + 1);
    sends.push_back({half(index, 0), next_rank(rank)});
    receives.push_back({half(index, 1), previous_rank(rank)});
  }
  rank.stream().synchronize();
  rank.meet();
  group.send_recv(sends, receives, {rank.stream()});
  for (std::size_t index = 0; index < buffers.size(); ++index) {
    EXPECT_TRUE(all_equal(rank, half(index, 1), 100 * index + previous_rank(rank) + 1)) << index;
  }
  rank.meet();
}

}  // namespace
}  // namespace symmem::test
