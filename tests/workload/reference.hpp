// What a reduction must give, one element at a time. It shares no code with the library.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <symmem/data_type.hpp>
#include <symmem/options.hpp>

namespace symmem::test {

/// An element of any type, in the low bits.
using Bits = std::uint64_t;

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;

  [[nodiscard]] constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] constexpr Bits sign() const { return Bits{1} << (exponent_bits + fraction_bits); }
  [[nodiscard]] constexpr Bits top_exponent() const { return (Bits{1} << exponent_bits) - 1; }
};

constexpr bool is_float(DataType type) { return !is_integer(type); }

constexpr FloatFormat format_of(DataType type) {
  switch (type) {
    case DataType::float32: return {8, 23};
    case DataType::float16: return {5, 10};
    case DataType::bfloat16: return {8, 7};
    case DataType::float8_e4m3: return {4, 3};
    case DataType::float8_e5m2: return {5, 2};
    default: return {11, 52};
  }
}

/// The exact value of a float.
double decode(DataType type, Bits bits);

/// Rounds to nearest even. fp8 saturates, infinities too.
Bits encode(DataType type, double value);

/// Folds one element from each rank, in order.
Bits fold(DataType type, ReduceOp op, std::span<const Bits> ranks);

using Islands = std::vector<std::vector<int>>;

/// Folds and rounds within each island, and then across them. `avg` divides once, at the end,
/// but that of floats on islands of one size is the mean of their means.
Bits fold(DataType type, ReduceOp op, std::span<const Bits> ranks, const Islands& islands);

}  // namespace symmem::test
