// The shortcuts of nvidia_arithmetic.cuh in plain C++, which the host can test. gfx942's own fp8 is
// another format (FNUZ), and gives other bits. Not public.
#pragma once

#include <cmath>
#include <cstdint>

#include <symmem/device/arch/parameters.hpp>

namespace symmem::detail::isa {

SYMMEM_DEVICE inline std::uint32_t bits_of(float value) {
  return __builtin_bit_cast(std::uint32_t, value);
}
SYMMEM_DEVICE inline float float_of(std::uint32_t bits) { return __builtin_bit_cast(float, bits); }

inline constexpr std::uint32_t kFloatSign = 0x8000'0000;
inline constexpr std::uint32_t kFloatInfinity = 0x7F80'0000;

SYMMEM_DEVICE inline bool is_nan(float value) {
  return (bits_of(value) & ~kFloatSign) > kFloatInfinity;
}

// These keep a NaN, and order -0 below +0.

SYMMEM_DEVICE inline float min_or_nan(float a, float b) {
  if (a == b) return float_of(bits_of(a) | bits_of(b));
  return a < b || is_nan(a) ? a : b;
}

SYMMEM_DEVICE inline float max_or_nan(float a, float b) {
  if (a == b) return float_of(bits_of(a) & bits_of(b));
  return a > b || is_nan(a) ? a : b;
}

// Here these two are exact.

SYMMEM_DEVICE inline float quick_divide(float a, float b) { return a / b; }
SYMMEM_DEVICE inline float quick_inverse_root(float value) { return 1 / sqrtf(value); }

/// `bits` without its `kDropped` lowest, to nearest even.
template <int kDropped>
SYMMEM_DEVICE std::uint32_t round_off(std::uint32_t bits) {
  return (bits + (1U << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
}

struct BF16 {
  SYMMEM_DEVICE static float widen(std::uint16_t bits) { return float_of(unsigned{bits} << 16); }
  SYMMEM_DEVICE static std::uint16_t narrow(float value) {
    return is_nan(value) ? 0x7FFF : round_off<16>(bits_of(value));
  }
};

/// An OCP format, whose codes up to `kLargest` are finite. Rounding saturates.
template <int kMantissaBits, int kBias, std::uint32_t kLargest>
struct Float8 {
  SYMMEM_DEVICE static float widen(std::uint8_t bits) {
    const std::uint32_t code = bits & 0x7FU;
    const std::uint32_t normal = (code << kDropped) + kRebias;
    const std::uint32_t subnormal = bits_of(float_of(kAnchor + code) - float_of(kAnchor));
    const std::uint32_t finite = code < kFirstNormal ? subnormal : normal;
    return float_of((bits & 0x80U) << 24 | finite | (code > kLargest ? kFloatInfinity : 0));
  }

  SYMMEM_DEVICE static std::uint8_t narrow(float value) {
    if (is_nan(value)) return 0x7F;
    const std::uint32_t magnitude = bits_of(value) & ~kFloatSign;
    const std::uint32_t code = magnitude < kRebias + (kFirstNormal << kDropped)
                                   ? bits_of(float_of(magnitude) + float_of(kAnchor)) - kAnchor
                                   : round_off<kDropped>(magnitude - kRebias);
    return (bits_of(value) & kFloatSign) >> 24 | (code < kLargest ? code : kLargest);
  }

 private:
  static constexpr int kDropped = 23 - kMantissaBits;
  static constexpr std::uint32_t kFirstNormal = 1U << kMantissaBits;
  static constexpr std::uint32_t kRebias = (127 - kBias) << 23;

  /// The float whose last place is the least subnormal. Adding it rounds a small number to a code.
  static constexpr std::uint32_t kAnchor = kRebias + ((kDropped + 1) << 23);
};

using E4M3 = Float8<3, 7, 0x7E>;
using E5M2 = Float8<2, 15, 0x7B>;

}  // namespace symmem::detail::isa
