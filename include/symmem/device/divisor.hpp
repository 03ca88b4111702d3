#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include <symmem/attributes.hpp>

namespace symmem::device {

/// The number of ranks that `avg` divides by, up to 1,024. The host can work it out for a kernel.
/// Each `divide` gives the bits of `dividend / ranks`, with no branch.
class Divisor {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): it stands for that number.
  SYMMEM_HOST_DEVICE Divisor(int ranks)
      : ranks_(ranks),
        inverse_(1 / static_cast<float>(ranks)),
        reciprocal_(~std::uint64_t{0} / static_cast<std::uint64_t>(ranks)) {}

  [[nodiscard]] SYMMEM_HOST_DEVICE int ranks() const { return ranks_; }

  /// Then a product with the inverse is the rounded quotient.
  [[nodiscard]] SYMMEM_HOST_DEVICE bool is_power_of_two() const {
    return (ranks_ & (ranks_ - 1)) == 0;
  }
  [[nodiscard]] SYMMEM_HOST_DEVICE float inverse() const { return inverse_; }

  /// An estimate is corrected by its remainder, which is exact. That rounds rightly unless the
  /// quotient lies halfway between two floats, and only a subnormal one can.
  [[nodiscard]] SYMMEM_HOST_DEVICE float divide(float dividend) const {
    constexpr float kLeast = 0x1p-149F;
    const auto divisor = static_cast<float>(ranks_);
    const float estimate = dividend * inverse_;
    const float remainder = fmaf(-estimate, divisor, dividend);
    const float quotient = 2 * fabsf(remainder) == divisor * kLeast
                               ? fmaf(copysignf(kLeast, remainder), 0.5F, estimate)
                               : fmaf(remainder, inverse_, estimate);
    return fabsf(remainder) > 0 ? quotient : estimate;  // Keeps -0, and infinities.
  }

  /// The high half of a product with the reciprocal is the quotient, or one less.
  template <std::integral T>
  [[nodiscard]] SYMMEM_HOST_DEVICE T divide(T dividend) const {
    using Magnitude = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
    using Product = std::conditional_t<sizeof(T) == 8, __uint128_t, std::uint64_t>;
    constexpr int kBits = 8 * sizeof(Magnitude);
    const bool negative = std::is_signed_v<T> && dividend >> (8 * sizeof(T) - 1) != 0;
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): the sign must extend.
    const auto bits = static_cast<Magnitude>(dividend);
    const Magnitude magnitude = negative ? 0 - bits : bits;
    const auto reciprocal = static_cast<Magnitude>(reciprocal_ >> (64 - kBits));
    Magnitude quotient = 0;
    if constexpr (sizeof(T) == 1) {  // For so few bits, a reciprocal that is rounded up is exact.
      quotient = magnitude * ((reciprocal >> 8) + 1) >> 24;
    } else {
      const auto ranks = static_cast<std::uint32_t>(ranks_);
      quotient = static_cast<Magnitude>(Product{magnitude} * reciprocal >> kBits);
      quotient += static_cast<std::uint32_t>(magnitude - quotient * ranks) >= ranks ? 1 : 0;
    }
    return static_cast<T>(negative ? 0 - quotient : quotient);
  }

 private:
  int ranks_;
  float inverse_;
  std::uint64_t reciprocal_;
};

}  // namespace symmem::device
