// Messages that take many rounds through scratch, and one that 32 bits cannot count.
#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include "conformance/conformance.hpp"
#include "harness/flags.hpp"
#include "workload/resources.hpp"
#include "workload/words.hpp"

namespace symmem::test {
namespace {

const Flag kLarge("large", "off|on", "whether to run the tests that need 9 GiB");

constexpr std::size_t kChunkedBytes = 35 * kMiB + 4002;

RANK_TEST(Chunked, EveryCallAndAlgorithm) {
  Bench bench = make_bench(rank, rank.group(), 2 * kChunkedBytes + kMiB);
  Random random = shared_random('l');
  for (Case call : every_call(bench.group(), kChunkedBytes, Placement::ordinary)) {
    if (!moves_data(call.kind)) continue;
    // The norm has more operands, and a reference that works through every element.
    if (call.kind == Kind::all_reduce_rms_norm) {
      call = sized(call, kChunkedBytes / 2, rank.size());
    }
    ASSERT_TRUE(bench.run(call));

    if (call.kind == Kind::all_reduce_rms_norm) continue;
    call.placement = random.pick(kPlacements);
    call.in_place = random.one_in(2);
    call.uneven = random.one_in(2);
    if (call.kind == Kind::reduce_scatter) call.rows = 3;
    ASSERT_TRUE(bench.run(sized(call, kChunkedBytes / 2, rank.size())));
  }
  rank.meet();
}

// With two blocks, a GPU's warps draw the parts of these from a counter that each call must reset.
RANK_TEST(Chunked, LongSymmetricCallsInARow) {
  Bench bench = make_bench(rank, rank.make_group({.max_blocks = 2}), 64 * kMiB);
  Random random = shared_random('d');
  std::vector<Case> cases;
  for (const Placement placement : {Placement::symmetric, Placement::shifted, Placement::inward}) {
    for (const bool in_place : {false, true}) {
      cases.push_back({.algorithm = Algorithm::two_shot,
                       .count = 4 * (kMiB / 8 + random.below(4096U)),
                       .in_place = in_place,
                       .placement = placement,
                       .seed = random.below(1000U),
                       .phase = random.below(1000U)});
      cases.push_back({.kind = Kind::all_gather,
                       .type = DataType::uint8,
                       .count = kMiB + random.below(4096U) * (random.one_in(3) ? 1 : 16),
                       .in_place = in_place,
                       .placement = placement,
                       .seed = random.below(1000U),
                       .phase = random.below(1000U)});
    }
  }
  EXPECT_TRUE(bench.run(cases, slow_down(rank, 1)));
  rank.meet();
}

/// Each length is a multiple of `unit` elements, and from
/// half of one of `longest` to all of it. Two blocks take several turns over the longer ones.
void check_two_shot_sums(Rank& rank, std::string_view kernel, std::size_t unit,
                         std::initializer_list<std::size_t> longest) {
  const Variables variables{{"SYMMEM_JITTER", "7"}};
  Bench bench = make_bench(rank, rank.make_group({.max_blocks = 2}, variables), 8 * kMiB);
  Random random = shared_random('v');
  std::vector<Case> cases;
  for (const DataType type : {DataType::float32, DataType::float16, DataType::bfloat16}) {
    for (const Placement placement : kPlacements) {
      for (const std::size_t bytes : longest) {
        const std::size_t units = bytes / size_of(type) / unit;
        cases.push_back({.type = type,
                         .kernel = kernel,
                         .count = (units - random.below(units / 2)) * unit,
                         .in_place = random.one_in(3),
                         .scribble = random.one_in(2),
                         .placement = placement,
                         .input_offset = random.one_in(6) ? 1U : 0U,
                         .output_offset = random.one_in(6) ? 3U : 0U,
                         .seed = random.below(1000U),
                         .phase = random.below(1000U)});
      }
    }
  }
  EXPECT_TRUE(bench.run(cases, slow_down(rank, 1)));
  rank.meet();
}

RANK_TEST(Rounds, OfTwoShotSumsInWholeVectors) {
  check_two_shot_sums(rank, rank.on_gpu() ? "two_shot_bulk" : "two_shot_direct", 8,
                      {20 * kKiB, 300 * kKiB, 1536 * kKiB});
}

RANK_TEST(Rounds, OfTwoShotSumsInPackets) {
  check_two_shot_sums(rank, rank.on_gpu() ? "two_shot_ll" : "two_shot_staged", 1,
                      {kKiB / 2, 8 * kKiB, 600 * kKiB});
}

RANK_TEST(Chunked, AGroupsOwnMemoryIsAtMost32MiBARank) {
  constexpr std::size_t kBytes = 80 * kMiB;
  const Memory memory = rank.device().allocate(kBytes);
  const Span<std::uint32_t> words = memory.span<std::uint32_t>();
  fill(rank, words, 1);
  rank.group().synchronize(rank.stream());  // Whatever a process sets up once is not counted.
  rank.fixture<Mailbox>();
  const std::size_t before = Resources::count(rank).device_bytes;

  Group group = rank.make_group();
  group.all_reduce(words, words, {.algorithm = Algorithm::one_shot, .stream = rank.stream()});
  group.all_reduce(words, words, {.algorithm = Algorithm::two_shot, .stream = rank.stream()});
  group.synchronize(rank.stream());
  const std::size_t after = Resources::count(rank).device_bytes;

  const auto ranks = static_cast<std::size_t>(rank.size());
  const auto devices = static_cast<std::size_t>(Device::count(rank.device().kind()));
  EXPECT_LE(after, before + divide_up(ranks, devices) * 32 * kMiB);
  EXPECT_TRUE(all_equal(rank, words.subspan(words.size() - 1000), ranks * ranks));
  rank.meet();
}

/// Bytes in stripes, whose length shares no factor with 2^32.
class Stripes {
 public:
  static constexpr std::size_t kBytes = (std::size_t{1} << 32) + 3 * kMiB + 5;

  Stripes(Rank& rank, Span<std::byte> bytes) : rank_(rank), bytes_(bytes) {}

  void paint(std::size_t first_value) const {
    for (std::size_t stripe = 0; stripe * kStripe < kBytes; ++stripe) {
      rank_.device().fill(at(stripe).data(), static_cast<std::uint8_t>(first_value + stripe),
                          at(stripe).size(), rank_.stream());
    }
    rank_.stream().synchronize();
  }

  /// The first stripe that does not hold `first_value + step * stripe`.
  [[nodiscard]] std::optional<std::size_t> wrong(std::size_t first_value, std::size_t step) const {
    for (std::size_t stripe = 0; stripe * kStripe < kBytes; ++stripe) {
      const auto value = static_cast<std::byte>(first_value + step * stripe);
      if (!all_equal(rank_, at(stripe), value)) return stripe;
    }
    return std::nullopt;
  }

 private:
  static constexpr std::size_t kStripe = 9 * kMiB + 1;

  [[nodiscard]] Span<std::byte> at(std::size_t stripe) const {
    return bytes_.subspan(stripe * kStripe, std::min(kStripe, kBytes - stripe * kStripe));
  }

  Rank& rank_;
  Span<std::byte> bytes_;
};

void check_huge_calls(Rank& rank, Span<std::byte> bytes) {
  Group& group = rank.group();
  const StreamView stream = rank.stream();
  const Stripes stripes(rank, bytes);
  const auto index = static_cast<std::size_t>(rank.index());
  const auto ranks = static_cast<std::size_t>(rank.size());
  for (const Algorithm algorithm : {Algorithm::one_shot, Algorithm::two_shot}) {
    stripes.paint(index + 1);
    group.all_reduce(bytes, bytes, {.algorithm = algorithm, .stream = stream});
    group.synchronize(stream);
    EXPECT_EQ(stripes.wrong(ranks * (ranks + 1) / 2, ranks), std::nullopt) << to_string(algorithm);
  }

  stripes.paint(index + 50);
  group.broadcast(bytes, 0, {.algorithm = Algorithm::one_shot, .stream = stream});
  group.synchronize(stream);
  EXPECT_EQ(stripes.wrong(50, 1), std::nullopt) << "broadcast";

  if (ranks == 1 || index > 1) return;
  stripes.paint(index + 100);
  if (index == 1) group.send(bytes, 0, {stream});
  if (index == 0) group.recv(bytes, 1, {stream});
  group.synchronize(stream);
  EXPECT_EQ(stripes.wrong(101, 1), std::nullopt) << "send";
}

RANK_TEST(Large, SymmetricMessagePast4GiB) {
  if (*kLarge == 0) GTEST_SKIP() << "it needs --large=on";
  rank.fixture<Mailbox>();
  const Buffer buffer = rank.group().allocate(Stripes::kBytes);
  check_huge_calls(rank, buffer.local());
  rank.meet();
}

RANK_TEST(Large, OrdinaryMessagePast4GiB) {
  if (*kLarge == 0) GTEST_SKIP() << "it needs --large=on";
  rank.fixture<Mailbox>();
  const Memory memory = rank.device().allocate(Stripes::kBytes);
  rank.meet();
  check_huge_calls(rank, memory.span<std::byte>());
  rank.meet();
}

}  // namespace
}  // namespace symmem::test
