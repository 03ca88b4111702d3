// Same bits: the order of a fold, its rounding, and data that looks like a protocol's own words.
#include <cfenv>
#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "conformance/conformance.hpp"

namespace symmem::test {
namespace {

/// Runs `cases` on other data than the shared bench's own.
testing::AssertionResult run_on(Bench& bench, Data data, std::span<const Case> cases) {
  Data usual = bench.exchange_data(std::move(data));
  testing::AssertionResult result = bench.run(cases);
  bench.exchange_data(std::move(usual));
  return result;
}

/// `shape` with every type and reduction, on each kernel of its collective. An operand has about
/// `bytes`, and a share is an odd number of elements, or else whole vectors.
std::vector<Case> every_reduction(const Group& group, Case shape, std::size_t bytes, bool odd) {
  Random random = shared_random(bytes);
  std::vector<Case> cases;
  for (const DataType type : kTypes) {
    shape.type = type;
    shape = sized(shape, bytes, group.size());
    shape.count = odd ? shape.count | 1 : round_up(shape.count + 1, 16);
    for (const ReduceOp op : ops_for(type)) {
      shape.op = op;
      for (Case call : on_each_kernel(shape, group)) {
        call.root = random.below(group.size());
        call.placement = random.one_in(2) ? Placement::symmetric : Placement::ordinary;
        if (call.skewed && random.one_in(3)) call.placement = random.pick(kPlacements);
        call.seed = random.below(1000U);
        call.phase = random.below(Data::kPeriod);
        cases.push_back(call);
      }
    }
  }
  return cases;
}

/// A GPU has code of its own for each case. The host shares its loops, so it takes a sample.
void check_every_reduction(Rank& rank, Case shape, std::size_t bytes, bool odd) {
  Bench& bench = bench_of(rank);
  Random random = shared_random('r');
  for (const Kind kind : kReductions) {
    shape.kind = kind;
    std::vector<Case> cases = every_reduction(bench.group(), shape, bytes, odd);
    ASSERT_EQ(cases.size(), (6 * 5 + 6 * 8) * kernels_for(kind, bench.group()).size());
    if (!rank.on_gpu()) {
      std::erase_if(cases, [&](const Case&) { return random.below(100U) >= effort(100); });
    }
    ASSERT_TRUE(bench.run(cases));
  }
}

RANK_TEST(EveryTypeReductionAndKernel, InWholeAlignedVectors) {
  check_every_reduction(rank, {}, 17 * kKiB, /*odd=*/false);
}

RANK_TEST(EveryTypeReductionAndKernel, AtOddLengths) {
  check_every_reduction(rank, {}, 5 * kKiB, /*odd=*/true);
}

RANK_TEST(EveryTypeReductionAndKernel, MisalignedDifferentlyOnEachRank) {
  check_every_reduction(rank, {.skewed = true}, 200, /*odd=*/true);
  check_every_reduction(rank, {.skewed = true}, rank.on_gpu() ? 70 * kKiB : 7 * kKiB, /*odd=*/true);
}

RANK_TEST(EveryTypeReductionAndKernel, InPlace) {
  check_every_reduction(rank, {.in_place = true}, 3 * kKiB, /*odd=*/false);
  check_every_reduction(rank, {.in_place = true, .skewed = true}, 11 * kKiB, /*odd=*/true);
}

/// Each index has a style for all ranks, so that the sums are special too.
Bits special_float(DataType type, int of_rank, std::size_t index) {
  const FloatFormat format = format_of(type);
  Random random(suite_seed(), type, index, of_rank);
  const Bits sign = random.one_in(2) ? format.sign() : 0;
  const Bits smallest_normal = Bits{1} << format.fraction_bits;
  const Bits infinity = format.top_exponent() << format.fraction_bits;
  switch (index % 8) {
    case 0: return sign;
    case 1: return format.sign();                                  // The mean must be -0.
    case 2: return of_rank == 0 ? sign | (index / 8 % 32) : sign;  // A mean that rounds to about 0.
    case 3: return sign | random.below(smallest_normal);
    case 4: return random.below(2 * smallest_normal);  // A normal sum, often with a subnormal mean.
    case 5: return of_rank == 0 ? sign | random.below(8 * smallest_normal) : sign;
    case 6: return random.one_in(3) ? sign | infinity : encode(type, 1);
    default: return infinity - 1 - random.below(2 * smallest_normal);  // The sum may overflow.
  }
}

// A multiplication by the reciprocal would be wrong here, unless the size is a power of two.
RANK_TEST(Arithmetic, AveragesOfSubnormalsZerosAndInfinities) {
  Bench& bench = bench_of(rank);
  std::vector<Case> cases;
  for (const Kind kind : kReductions) {
    for (const DataType type : kTypes) {
      if (!is_float(type)) continue;
      const Case call{.kind = kind, .type = type, .op = ReduceOp::avg, .count = Data::kPeriod};
      for (const Case& each : on_each_kernel(call, bench.group())) cases.push_back(each);
    }
  }
  ASSERT_TRUE(run_on(bench, Data(rank.size(), special_float), cases));
}

RANK_TEST(Arithmetic, SumsInRankOrderAndRoundsOnce) {
  struct Known {
    DataType type;
    std::array<double, 4> values;
    double sum;
  };
  constexpr std::array kKnown{Known{DataType::bfloat16, {256, 1, 1, 1}, 260},
                              Known{DataType::float32, {1e8, 1, -1e8, 1}, 1},
                              Known{DataType::float32, {-0.0, -0.0, -0.0, -0.0}, -0.0},
                              Known{DataType::float16, {-0.0, -0.0, -0.0, -0.0}, -0.0}};
  for (const Known& known : kKnown) {
    // Adding -0 changes nothing.
    const Data data(
        rank.size(),
        [&](DataType type, int of_rank, std::size_t) {
          return encode(type, of_rank < 4 ? known.values[of_rank] : -0.0);
        },
        1);
    Bench& bench = bench_of(rank);
    for (const Case& call : on_each_kernel({.type = known.type, .count = 203}, bench.group())) {
      ASSERT_TRUE(run_on(bench, data, {&call, 1}));
      if (rank.size() < 4) continue;  // The reference has judged the shorter sum.
      EXPECT_EQ(load(bench.result(0).data(), known.type, 202), encode(known.type, known.sum));
    }
  }
}

// For fp8, ranks 0 and 1 hold every pair of values. Other ranks hold 1.
RANK_TEST(Arithmetic, EveryValueOfTheNarrowFloats) {
  if (rank.size() > 3) GTEST_SKIP() << "more than 3 ranks would only repeat it";
  constexpr std::size_t kValues = 1 << 16;
  const auto element = [](DataType type, int of_rank, std::size_t index) -> Bits {
    if (of_rank == 0) return index;
    if (of_rank > 1) return encode(type, 1);
    return size_of(type) == 1 ? index >> 8 : index + Random(suite_seed(), index).below(4096U);
  };
  std::vector<Case> cases;
  for (const DataType type : kTypes) {
    if (!is_float(type) || size_of(type) > 2) continue;
    for (const ReduceOp op : ops_for(type))
      cases.push_back({.type = type, .op = op, .count = kValues});
  }
  ASSERT_TRUE(run_on(bench_of(rank), Data(rank.size(), element, kValues), cases));
}

RANK_TEST(Arithmetic, IgnoresTheCallersFloatingPointMode) {
  Bench& bench = bench_of(rank);
  for (const Case& call : every_reduction(bench.group(), {}, 8 * kKiB, /*odd=*/true)) {
    if (!is_float(call.type)) continue;
    bench.prepare({&call, 1});
    std::fenv_t usual{};
    std::fegetenv(&usual);
    std::fesetround(FE_UPWARD);
#ifdef __x86_64__
    constexpr unsigned kFlushSubnormals = 0x8040;
    _mm_setcsr(_mm_getcsr() | kFlushSubnormals);
#endif
    bench.issue(0);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
#ifdef __x86_64__
    EXPECT_EQ(_mm_getcsr() & kFlushSubnormals, kFlushSubnormals);
#endif
    std::fesetenv(&usual);
    ASSERT_TRUE(bench.check());
  }
}

std::vector<Case> every_call_on_words(const Group& group, std::size_t bytes) {
  std::vector<Case> cases = every_kernel(group, bytes / 2, Placement::ordinary);
  for (Case& call : cases) {
    call.type = DataType::float32;
    call.op = ReduceOp::max;
  }
  return cases;
}

RANK_TEST(Arithmetic, NoBitPatternIsReserved) {
  for (const Bits word :
       {0x0U, 0x8000'0000U, 0x8000'0001U, 0xFFFF'FFFFU, 0x7FC0'0000U, 0x7F80'0001U}) {
    const Data data(rank.size(), [=](DataType, int, std::size_t) { return word; }, 64);
    Bench& bench = bench_of(rank);
    ASSERT_TRUE(run_on(bench, data, every_call_on_words(bench.group(), kKiB))) << word;
  }
}

// In a new group, a call's epoch is its number, give or take how the back end counts.
RANK_TEST(Arithmetic, DataThatEqualsTheEpoch) {
  Bench bench = make_bench(rank, rank.make_group());
  for (std::size_t number = 1; number <= 48; ++number) {
    const auto near = [=](DataType, int, std::size_t index) {
      return (number + index / 4 % 4 - 1) << (index / 16 % 2);
    };
    const Case call{
        .kind = std::array{Kind::all_gather, Kind::all_reduce, Kind::broadcast}[number % 3],
        .type = DataType::uint32,
        .op = ReduceOp::max,
        .algorithm = number % 6 == 1 ? Algorithm::two_shot : Algorithm::one_shot,
        .count = 32 + number % 5 * 48};
    ASSERT_TRUE(run_on(bench, Data(rank.size(), near, 32), {&call, 1}));
  }
}

}  // namespace
}  // namespace symmem::test
