#include "bench/values.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <type_traits>

namespace symmem::cli {
namespace {

struct Format {
  int exponent_bits;
  int mantissa_bits;
  Bits overflow;  // The magnitude of a value too large: infinity, or the largest finite one.

  [[nodiscard]] int least_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  [[nodiscard]] Bits sign() const { return Bits{1} << (exponent_bits + mantissa_bits); }

  [[nodiscard]] Bits encode(double value) const {
    const Bits negative = std::signbit(value) ? sign() : 0;
    if (std::isinf(value)) return negative | overflow;
    const int exponent = std::max(std::ilogb(value), least_exponent());
    const auto binade = static_cast<Bits>(exponent - least_exponent());
    const auto steps =
        static_cast<Bits>(std::nearbyint(std::ldexp(std::abs(value), mantissa_bits - exponent)));
    // The leading bit of `steps`, and a carry from rounding, add to the exponent field.
    return negative | std::min((binade << mantissa_bits) + steps, overflow);
  }
};

std::optional<Format> narrow_format(DataType type) {
  switch (type) {
    case DataType::float16: return Format{5, 10, 0x7c00};
    case DataType::bfloat16: return Format{8, 7, 0x7f80};
    case DataType::float8_e4m3: return Format{4, 3, 0x7e};
    case DataType::float8_e5m2: return Format{5, 2, 0x7b};
    default: return std::nullopt;
  }
}

template <class Real>
Bits fold_floats(DataType type, ReduceOp op, std::span<const Bits> elements) {
  auto result = static_cast<Real>(decode(type, elements[0]));
  for (const Bits bits : elements.subspan(1)) {
    const auto value = static_cast<Real>(decode(type, bits));
    switch (op) {
      case ReduceOp::prod: result *= value; break;
      case ReduceOp::min: result = std::min(result, value); break;
      case ReduceOp::max: result = std::max(result, value); break;
      default: result += value;
    }
  }
  return encode(type, op == ReduceOp::avg ? result / static_cast<Real>(elements.size()) : result);
}

template <class Integer>
Bits fold_integers(ReduceOp op, std::span<const Bits> elements) {
  const auto typed = [](Bits bits) { return static_cast<Integer>(bits); };
  Bits result = elements[0];
  for (const Bits bits : elements.subspan(1)) {
    switch (op) {
      case ReduceOp::sum:
      case ReduceOp::avg: result += bits; break;
      case ReduceOp::prod: result *= bits; break;
      case ReduceOp::min: result = typed(bits) < typed(result) ? bits : result; break;
      case ReduceOp::max: result = typed(bits) > typed(result) ? bits : result; break;
      case ReduceOp::bit_and: result &= bits; break;
      case ReduceOp::bit_or: result |= bits; break;
      case ReduceOp::bit_xor: result ^= bits; break;
    }
  }
  if (op != ReduceOp::avg) return result;
  using Wide = std::conditional_t<std::is_signed_v<Integer>, std::int64_t, std::uint64_t>;
  return static_cast<Bits>(typed(result) / static_cast<Wide>(elements.size()));
}

}  // namespace

bool is_float(DataType type) {
  return type == DataType::float64 || type == DataType::float32 || narrow_format(type);
}

double decode(DataType type, Bits bits) {
  if (const auto format = narrow_format(type)) {
    const Bits magnitude = bits & (format->sign() - 1);
    const int binade = std::max(static_cast<int>(magnitude >> format->mantissa_bits) - 1, 0);
    const Bits steps = magnitude - (static_cast<Bits>(binade) << format->mantissa_bits);
    const double value = std::ldexp(static_cast<double>(steps),
                                    format->least_exponent() + binade - format->mantissa_bits);
    return (bits & format->sign()) != 0 ? -value : value;
  }
  if (type == DataType::float32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  return std::bit_cast<double>(bits);
}

Bits encode(DataType type, double value) {
  if (const auto format = narrow_format(type)) return format->encode(value);
  if (type == DataType::float32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return std::bit_cast<Bits>(value);
}

Bits encode_e2m1(double value) { return Format{2, 1, 0x7}.encode(value); }

Bits fold(DataType type, ReduceOp op, std::span<const Bits> elements) {
  switch (type) {
    case DataType::int8: return fold_integers<std::int8_t>(op, elements);
    case DataType::uint8: return fold_integers<std::uint8_t>(op, elements);
    case DataType::int32: return fold_integers<std::int32_t>(op, elements);
    case DataType::uint32: return fold_integers<std::uint32_t>(op, elements);
    case DataType::int64: return fold_integers<std::int64_t>(op, elements);
    case DataType::uint64: return fold_integers<std::uint64_t>(op, elements);
    case DataType::float64: return fold_floats<double>(type, op, elements);
    default: return fold_floats<float>(type, op, elements);
  }
}

}  // namespace symmem::cli
