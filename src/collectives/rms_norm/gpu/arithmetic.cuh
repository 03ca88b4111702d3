// The arithmetic that the norm's kernels share, so that they give the same bits.
//
// A row's squares are summed in one order, whichever threads hold them:
//
//     word  32 bits: one element's square, or two with one rounding
//     line  128 bytes: a binary tree over its words
//     run   three lines, which is what a warp's packets carry: in order
//     row   lane `i` adds runs `i`, `i + 32` and so on, and a binary tree adds the lanes
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/lanes.cuh>
#include <symmem/device/scope.cuh>

#include "collectives/rms_norm/form.hpp"

namespace symmem::rms_norm {

inline constexpr unsigned kLineWords = 32;
inline constexpr unsigned kLineBytes = kLineWords * sizeof(std::uint32_t);
inline constexpr unsigned kRunLines = 3;

template <class T>
__device__ float squares_of(std::uint32_t word) {
  const auto lanes = device::unpack<T>(word);
  const float first = lanes[0] * lanes[0];
  if constexpr (sizeof(T) == sizeof(word)) {
    return first;
  } else {
    return fmaf(lanes[1], lanes[1], first);
  }
}

/// A binary tree over the lanes, neighbours first. Every lane gets the sum.
__device__ inline float warp_sum(float value) {
#pragma unroll
  for (int distance = 1; distance < static_cast<int>(device::Warp::kSize); distance *= 2)
    value += device::Warp::shuffle_xor(value, distance);
  return value;
}

__device__ inline float run_sum(float first, float second, float third) {
  return first + second + third;
}

/// What a kernel knows of its call.
struct NormCall : Norm {
  std::byte* output;
  unsigned row_bytes;
  float inverse_hidden;

  static NormCall of(const backend::Collective& call, const Norm& norm) {
    return {norm, call.output.data,
            static_cast<unsigned>(norm.hidden * size_of(call.signature.type)),
            1 / static_cast<float>(norm.hidden)};
  }

  [[nodiscard]] __device__ float inverse_scale() const { return scale != nullptr ? 1 / *scale : 1; }

  /// What a row is multiplied by, from each lane's sum of runs.
  [[nodiscard]] __device__ float factor(float squares, float inverse_scale) const {
    return device::quick_inverse_root(fmaf(warp_sum(squares), inverse_hidden, epsilon)) *
           inverse_scale;
  }
};

/// The results for the elements in `values`, before they are rounded.
template <class T, class Bits>
__device__ auto normalized(Bits values, Bits weights, float factor) {
  auto lanes = device::unpack<T>(values);
  const auto scales = device::unpack<T>(weights);
#pragma unroll
  for (int lane = 0; lane < device::kLanesIn<T, Bits>; ++lane)
    lanes[lane] = lanes[lane] * factor * scales[lane];
  return lanes;
}

}  // namespace symmem::rms_norm
