// The conversions that AMD's GPUs make in software, beside the suites' reference.
#include <symmem/device/arch/portable_arithmetic.hpp>

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "workload/reference.hpp"

namespace symmem::test {
namespace {

namespace isa = detail::isa;

/// Equal bits, or both NaN.
bool is_same_float(float got, double wanted) {
  if (std::isnan(wanted)) return std::isnan(got);
  return got == wanted && std::signbit(got) == std::signbit(wanted);
}

template <class Format>
void check_conversions(DataType type) {
  for (unsigned code = 0; code < 1U << 8 * size_of(type); ++code)
    ASSERT_TRUE(is_same_float(Format::widen(code), test::decode(type, code))) << "code " << code;

  // Every number of these formats, and every point halfway between two, has one of these lower
  // halves or is next to one that has. So each step of the rounding is tried on both sides.
  for (std::uint32_t upper = 0; upper <= 0xFFFF; ++upper) {
    for (const std::uint32_t lower : {0x0000, 0x0001, 0x7FFF, 0x8000, 0x8001, 0xFFFF}) {
      const auto value = std::bit_cast<float>(upper << 16 | lower);
      if (Format::narrow(value) != test::encode(type, value)) FAIL() << std::hexfloat << value;
    }
  }
}

TEST(PortableArithmetic, ConvertsE4M3) { check_conversions<isa::E4M3>(DataType::float8_e4m3); }
TEST(PortableArithmetic, ConvertsE5M2) { check_conversions<isa::E5M2>(DataType::float8_e5m2); }
TEST(PortableArithmetic, ConvertsBFloat16) { check_conversions<isa::BF16>(DataType::bfloat16); }

TEST(PortableArithmetic, ExtremesKeepNansAndOrderZeros) {
  using enum DataType;
  const std::array values{-INFINITY, -1.0F, -0x1p-149F, -0.0F, 0.0F,
                          0x1p-149F, 2.0F,  INFINITY,   NAN};
  for (const float a : values) {
    for (const float b : values) {
      const std::array both{test::encode(float32, a), test::encode(float32, b)};
      const auto wanted = [&](ReduceOp op) {
        return test::decode(float32, test::fold(float32, op, both));
      };
      EXPECT_TRUE(is_same_float(isa::min_or_nan(a, b), wanted(ReduceOp::min))) << a << ", " << b;
      EXPECT_TRUE(is_same_float(isa::max_or_nan(a, b), wanted(ReduceOp::max))) << a << ", " << b;
    }
  }
}

}  // namespace
}  // namespace symmem::test
