// The unit of work in the fused norm: a warp takes a 2 KiB segment of a row, four vectors a lane.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/reduce.cuh>

#include "backend/gpu/bulk.cuh"
#include "backend/gpu/unaligned.cuh"
#include "collectives/rms_norm/form.hpp"

namespace symmem::gpu {

inline constexpr unsigned kSegmentVectors = 4;  // Of each lane.
inline constexpr unsigned kStepBytes = device::Warp::kSize * sizeof(device::Vector);
inline constexpr unsigned kSegmentBytes = kSegmentVectors * kStepBytes;
inline constexpr unsigned kMaxSegments = kMaxNormRowBytes / kSegmentBytes;

struct NormPlan : symmem::rms_norm::Norm {
  std::byte* output;
  unsigned row_bytes;
  unsigned row_segments;
  unsigned row_warps;  // Fewer than `row_segments` only if a row takes the whole block.
  unsigned pass_rows;  // What the block takes at once.
  float inverse_hidden;
};

__device__ inline float warp_sum(float value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

/// One lane's vectors of a segment. `kWhole`: every address is aligned, and rows end at a vector's
/// end.
template <class T, bool kWhole>
class Segment {
 public:
  using Vector = device::Vector;
  using Vectors = Vector[kSegmentVectors];

  __device__ Segment(const NormPlan& norm, std::size_t row, unsigned index)
      : norm_(norm),
        column_(index * kSegmentBytes + threadIdx.x % device::Warp::kSize * sizeof(Vector)),
        start_(row * norm.row_bytes) {}

  /// Zeros past the row's end.
  __device__ void load_all(const std::byte* row, Vectors& vectors) const {
#pragma unroll
    for (unsigned step = 0; step < kSegmentVectors; ++step) vectors[step] = load(row, step);
  }

  __device__ void load_residuals(Vectors& residuals) const {
    load_all(norm_.residual + start_, residuals);
  }
  __device__ void load_weights(Vectors& weights) const { load_all(norm_.weight, weights); }

  /// What this thread itself stored in `keep`.
  __device__ void reload(Vectors& values) const { load_all(norm_.residual_out + start_, values); }

  /// Sums the segment of the rows in `from`.
  template <class Sources>
  __device__ __forceinline__ void sum(const Sources& from, Vectors& sums) const {
    if constexpr (kWhole) {
      if (from.count == 1) return sum_exactly<1, 4>(from, sums);
      if (from.count == 2) return sum_exactly<2, 4>(from, sums);
      if (from.count == 4) return sum_exactly<4, 4>(from, sums);
      if (from.count == 8) return sum_exactly<8, 2>(from, sums);
    }
#pragma unroll
    for (unsigned step = 0; step < kSegmentVectors; ++step) {
      sums[step] = detail::fold_sources<T, kWhole ? 4 : 1>(
          from.count, ReduceOp::sum, [&](int source) { return load(from[source], step); });
    }
  }

  /// Writes the new residual, and returns the segment's sum of squares.
  __device__ __forceinline__ float keep(const Vectors& values) const {
    float squares = 0;
#pragma unroll
    for (unsigned step = 0; step < kSegmentVectors; ++step) {
      store(norm_.residual_out + start_, step, values[step]);
#pragma unroll
      for (const float lane : detail::unpack<T>(values[step]).values)
        squares = fmaf(lane, lane, squares);
    }
    return warp_sum(squares);
  }

  __device__ __forceinline__ void emit(const Vectors& values, const Vectors& weights,
                                       float factor) const {
#pragma unroll
    for (unsigned step = 0; step < kSegmentVectors; ++step) {
      auto lanes = detail::unpack<T>(values[step]);
      const auto scales = detail::unpack<T>(weights[step]);
#pragma unroll
      for (unsigned lane = 0; lane < sizeof(Vector) / sizeof(T); ++lane)
        lanes[lane] = lanes[lane] * factor * scales[lane];

      if (norm_.output_type == kDataTypeOf<T>) [[likely]] {
        store(norm_.output + start_, step, detail::pack<T, Vector>(lanes));
      } else if (norm_.output_type == DataType::float8_e4m3) {
        store_float8(step, detail::pack<Float8E4M3, Float8s>(lanes));
      } else {
        store_float8(step, detail::pack<Float8E5M2, Float8s>(lanes));
      }
    }
  }

 private:
  using Float8s = std::conditional_t<sizeof(T) == 2, std::uint64_t, std::uint32_t>;

  [[nodiscard]] __device__ unsigned column(unsigned step) const {
    return column_ + step * kStepBytes;
  }
  [[nodiscard]] __device__ bool has(unsigned step) const { return column(step) < norm_.row_bytes; }

  __device__ Vector load(const std::byte* row, unsigned step) const {
    if constexpr (kWhole) {
      return has(step) ? *detail::as<Vector>(global(row) + column_ + step * kStepBytes) : Vector{};
    } else {
      return load_slowly(row, norm_.row_bytes, column(step));
    }
  }

  __device__ void store(std::byte* row, unsigned step, Vector vector) const {
    if constexpr (kWhole) {
      if (has(step)) *detail::as<Vector>(row + column_ + step * kStepBytes) = vector;
    } else {
      store_slowly(row, norm_.row_bytes, column(step), vector);
    }
  }

  __device__ void store_float8(unsigned step, Float8s bytes) const {
    if (!has(step)) return;
    std::byte* to = norm_.output + (start_ + column(step)) / sizeof(T);
    if constexpr (kWhole) {
      *detail::as<Float8s>(to) = bytes;
    } else {
      store_word(to, smaller<unsigned>(sizeof(bytes), (norm_.row_bytes - column(step)) / sizeof(T)),
                 0, bytes);
    }
  }

  __device__ __noinline__ static Vector load_slowly(const std::byte* row, unsigned bytes,
                                                    unsigned at) {
    return load_vector(row, bytes, at);
  }

  __device__ __noinline__ static void store_slowly(std::byte* row, unsigned bytes, unsigned at,
                                                   Vector vector) {
    store_vector(row, bytes, at, vector);
  }

  /// Sums exactly `kSources`, `kDepth` steps at a time.
  template <int kSources, unsigned kDepth, class Sources>
  __device__ __forceinline__ void sum_exactly(const Sources& from, Vectors& sums) const {
#pragma unroll
    for (unsigned first = 0; first < kSegmentVectors; first += kDepth) {
      Vector inputs[kDepth][kSources];
#pragma unroll
      for (int source = 0; source < kSources; ++source) {
        const std::byte* row = from[source];
#pragma unroll
        for (unsigned step = 0; step < kDepth; ++step)
          inputs[step][source] = load(row, first + step);
      }
#pragma unroll
      for (unsigned step = 0; step < kDepth; ++step)
        sums[first + step] = detail::add_all<T>(inputs[step]);
    }
  }

  const NormPlan& norm_;
  unsigned column_;    // In bytes.
  std::size_t start_;  // Of the row within an operand.
};

}  // namespace symmem::gpu
