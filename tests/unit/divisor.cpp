// The kernels' division for `avg`, beside the processor's.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>

#include <symmem/device/divisor.hpp>
#include <symmem/limits.hpp>

namespace symmem::test {
namespace {

using device::Divisor;

testing::AssertionResult divides_float(int ranks, std::uint32_t bits) {
  const auto dividend = std::bit_cast<float>(bits);
  const float wanted = dividend / static_cast<float>(ranks);
  const float got = Divisor(ranks).divide(dividend);
  if (std::isnan(wanted)
          ? std::isnan(got)
          : std::bit_cast<std::uint32_t>(got) == std::bit_cast<std::uint32_t>(wanted)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the float with bits " << bits << " over " << ranks;
}

TEST(Divisor, GivesTheBitsOfFloatDivision) {
  constexpr std::uint32_t kSign = 1U << 31;
  std::mt19937 random(14);  // NOLINT(bugprone-random-generator-seed): a test must repeat.
  for (int ranks = 1; ranks <= kMaxNetworkRanks; ++ranks) {
    for (const std::uint32_t special : {0U, 1U, 0x7F7F'FFFFU, 0x7F80'0000U, 0x7FC0'0000U}) {
      ASSERT_TRUE(divides_float(ranks, special));
      ASSERT_TRUE(divides_float(ranks, special | kSign));
    }
    for (int trial = 0; trial < 200; ++trial) {
      const std::uint32_t bits = random();
      ASSERT_TRUE(divides_float(ranks, bits));
      // A subnormal whose quotient, for an even divisor, lies halfway between two floats.
      ASSERT_TRUE(divides_float(ranks, (bits % 8000 * ranks + ranks / 2) | (bits & kSign)));
    }
  }
}

template <class T>
void check_integers() {
  using Limits = std::numeric_limits<T>;
  std::mt19937_64 random(sizeof(T));  // NOLINT(bugprone-random-generator-seed): likewise.
  for (int ranks = 1; ranks <= kMaxNetworkRanks; ++ranks) {
    const auto check = [&](T dividend) {
      ASSERT_EQ(Divisor(ranks).divide(dividend),
                static_cast<T>(dividend / static_cast<decltype(+dividend)>(ranks)))
          << +dividend << " over " << ranks;
    };
    check(Limits::min());
    check(Limits::max());
    for (unsigned trial = 0; trial < 256; ++trial) {
      check(static_cast<T>(sizeof(T) == 1 ? trial : random() >> trial % 64));
      if (testing::Test::HasFailure()) return;
    }
  }
}

TEST(Divisor, TruncatesIntegers) {
  check_integers<std::int8_t>();
  check_integers<std::uint8_t>();
  check_integers<std::int32_t>();
  check_integers<std::uint32_t>();
  check_integers<std::int64_t>();
  check_integers<std::uint64_t>();
}

}  // namespace
}  // namespace symmem::test
