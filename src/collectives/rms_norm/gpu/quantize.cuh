// What the norm's kernels share of dynamic scales.
//
// Rounding is monotonic, so a group's largest result is its largest product of residual and weight,
// times the row's factor. Those maxima therefore travel with the squares, and cost no further wait.
#pragma once

#include <cstdint>

#include <symmem/arithmetic.hpp>

#include "base/quantization.hpp"
#include "collectives/rms_norm/gpu/arithmetic.cuh"

namespace symmem::rms_norm {

using quantization::Magnitude;

/// The largest of each `kLanes` neighbours' values. The whole warp calls it.
template <unsigned kLanes = device::Warp::kSize>
__device__ Magnitude largest_among(Magnitude mine) {
  if constexpr (kLanes == device::Warp::kSize) {
    return device::Warp::reduce_max(mine);
  } else {
#pragma unroll
    for (int distance = 1; distance < static_cast<int>(kLanes); distance *= 2)
      mine = larger(mine, device::Warp::shuffle_xor(mine, distance));
    return mine;
  }
}

/// A thread's consecutive elements of the new residual, times their weights.
template <class T, class Bits>
class Products {
 public:
  static constexpr int kCount = device::kLanesIn<T, Bits>;

  __device__ Products(Bits values, Bits weights) : lanes_(device::unpack<T>(values)) {
    const auto gains = device::unpack<T>(weights);
#pragma unroll
    for (int lane = 0; lane < kCount; ++lane) lanes_[lane] *= gains[lane];
  }

  [[nodiscard]] __device__ Magnitude largest() const {
    Magnitude most = 0;
#pragma unroll
    for (const float lane : lanes_.values) most = larger(most, quantization::magnitude_of(lane));
    return most;
  }

  /// The same for the whole group of `kLength` elements that these are part of.
  template <unsigned kLength>
  [[nodiscard]] __device__ Magnitude largest_in_group() const {
    return largest_among<kLength / kCount>(largest());
  }

  /// `Codes` has a byte for each.
  template <class Codes>
  [[nodiscard]] __device__ Codes to_fp8(float row_factor, float divisor) const {
    const float factor = device::quick_divide(row_factor, divisor);
    auto scaled = lanes_;
#pragma unroll
    for (float& lane : scaled.values) lane *= factor;
    return device::pack<Float8E4M3, Codes>(scaled);
  }

  /// Four bits for each, from the lowest up.
  [[nodiscard]] __device__ std::uint32_t to_fp4(float row_factor, float divisor) const {
    const float factor = device::quick_divide(row_factor, divisor);
    std::uint32_t codes = 0;
#pragma unroll
    for (int lane = 0; lane < kCount; ++lane)
      codes += quantization::round_to_e2m1(lanes_[lane] * factor) << 4 * lane;
    return codes;
  }

 private:
  device::Array<float, kCount> lanes_;
};

}  // namespace symmem::rms_norm
