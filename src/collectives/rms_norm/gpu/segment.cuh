// The unit of work in the fused norm: a warp takes a 2 KiB segment of a row, four vectors a lane.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/reduction.cuh>
#include <symmem/device/scope.cuh>
#include <symmem/device/unaligned.cuh>

#include "collectives/rms_norm/gpu/arithmetic.cuh"
#include "collectives/rms_norm/gpu/quantize.cuh"

namespace symmem::rms_norm::bulk {

using namespace device;

inline constexpr unsigned kSegmentVectors = 4;  // Of each lane.
inline constexpr unsigned kStepBytes = Warp::kSize * sizeof(Vector);
inline constexpr unsigned kSegmentBytes = kSegmentVectors * kStepBytes;
inline constexpr unsigned kMaxSegments = kMaxNormRowBytes / kSegmentBytes;
inline constexpr unsigned kSegmentLines = kSegmentBytes / kLineBytes;

struct NormPlan : NormCall {
  unsigned row_segments;
  unsigned row_warps;  // Fewer than `row_segments` only if a row takes the whole block.
  unsigned pass_rows;  // What the block takes at once.
};

/// One lane's vectors of a segment. `kWhole`: every address is aligned, and rows end at a vector's
/// end.
template <class T, bool kWhole>
class Segment {
 public:
  using Vectors = Vector[kSegmentVectors];

  __device__ Segment(const NormPlan& norm, std::size_t row, unsigned index)
      : norm_(norm),
        column_(index * kSegmentBytes + threadIdx.x % Warp::kSize * sizeof(Vector)),
        row_(row),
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

  /// Sums the segment of the rows in `from`. Their number suits `GroupSize<kMost>`, unless that is
  /// 0.
  template <int kMost, class Sources>
  __device__ __forceinline__ void sum(const Sources& from, Vectors& sums) const {
    constexpr bool kUnrolls = kWhole && arch::kSpecializes;
    if constexpr (kMost != 0) {
      sum_unrolled<kMost>(from, sums);
    } else if (kUnrolls && from.count == 1) {
      sum_unrolled<1>(from, sums);
    } else if (kUnrolls && from.count == 2) {
      sum_unrolled<2>(from, sums);
    } else if (kUnrolls && from.count <= 4) {
      sum_unrolled<4>(from, sums);
    } else if (kUnrolls && from.count <= 8) {
      sum_unrolled<8>(from, sums);
    } else {
      sum_in_turn(from, sums);
    }
  }

  /// Writes the new residual, and the sum of squares of each of the segment's lines to `lines`.
  __device__ __forceinline__ void keep(const Vectors& values, float* lines) const {
    float sums[kSegmentVectors];
#pragma unroll
    for (unsigned step = 0; step < kSegmentVectors; ++step) {
      store(norm_.residual_out + start_, step, values[step]);
      const Vector words = values[step];
      sums[step] = (squares_of<T>(words.x) + squares_of<T>(words.y)) +
                   (squares_of<T>(words.z) + squares_of<T>(words.w));
    }

    // Eight lanes hold a line. At each level of its tree, two lanes divide the steps between them.
    const unsigned lane = threadIdx.x % Warp::kSize;
    const auto merge = [&](float even, float odd, int distance) {
      const bool is_odd = (lane & distance) != 0;
      return (is_odd ? odd : even) + Warp::shuffle_xor(is_odd ? even : odd, distance);
    };
    static_assert(kSegmentVectors == 4);
    const float half = merge(merge(sums[0], sums[1], 1), merge(sums[2], sums[3], 1), 2);
    const float line = half + Warp::shuffle_xor(half, 4);
    if (lane % 8 < 4) lines[lane % 4 * (kStepBytes / kLineBytes) + lane / 8] = line;
  }

  __device__ __forceinline__ void emit(const Vectors& values, const Vectors& weights,
                                       float factor) const {
#pragma unroll
    for (unsigned step = 0; step < kSegmentVectors; ++step) {
      const auto lanes = normalized<T>(values[step], weights[step], factor);
      if (norm_.output_type == kDataTypeOf<T>) [[likely]] {
        store(norm_.output + start_, step, pack<T, Vector>(lanes));
      } else if (norm_.output_type == DataType::float8_e4m3) {
        store_codes(step, pack<Float8E4M3, Float8s>(lanes));
      } else {
        store_codes(step, pack<Float8E5M2, Float8s>(lanes));
      }
    }
  }

  /// The largest product of the whole warp's segment.
  [[nodiscard]] __device__ __forceinline__ static Magnitude peak(const Vectors& values,
                                                                 const Vectors& weights) {
    Magnitude most = 0;
#pragma unroll
    for (unsigned step = 0; step < kSegmentVectors; ++step)
      most = larger(most, Lanes(values[step], weights[step]).largest());
    return largest_among(most);
  }

  // These three are `emit` with dynamic scales.

  __device__ __forceinline__ void emit_fp8_token(const Vectors& values, const Vectors& weights,
                                                 float factor, Magnitude row_peak) const {
    const quantization::Scale scale =
        quantization::fp8_scale(Quantization::fp8_per_token, quantization::times(row_peak, factor));
    if (column_ == 0) norm_.scales.fp8_row(row_).store(0, scale);
#pragma unroll
    for (unsigned step = 0; step < kSegmentVectors; ++step) {
      const Lanes lanes(values[step], weights[step]);
      store_codes(step, lanes.template to_fp8<Float8s>(factor, scale.divisor));
    }
  }

  __device__ __forceinline__ void emit_fp8_groups(const Vectors& values, const Vectors& weights,
                                                  float factor) const {
    emit_groups<quantization::kFp8Group>(
        values, weights, factor, norm_.scales.fp8_row(row_),
        [&](auto peak) { return quantization::fp8_scale(norm_.scales.kind, peak); },
        [&](const Lanes& lanes, float by) { return lanes.template to_fp8<Float8s>(factor, by); });
  }

  __device__ __forceinline__ void emit_fp4(const Vectors& values, const Vectors& weights,
                                           float factor) const {
    emit_groups<quantization::kFp4Group>(
        values, weights, factor, norm_.scales.fp4_row(row_),
        [](auto peak) { return quantization::fp4_scale(peak); },
        [&](const Lanes& lanes, float by) {
          return static_cast<Float4s>(lanes.to_fp4(factor, by));
        });
  }

 private:
  using Lanes = Products<T, Vector>;
  // What a vector's elements take as fp8, and as fp4.
  using Float8s = std::conditional_t<sizeof(T) == 2, std::uint64_t, std::uint32_t>;
  using Float4s = std::conditional_t<sizeof(T) == 2, std::uint32_t, std::uint16_t>;

  [[nodiscard]] __device__ unsigned column(unsigned step) const {
    return column_ + step * kStepBytes;
  }
  [[nodiscard]] __device__ bool has(unsigned step) const { return column(step) < norm_.row_bytes; }

  /// Each `kGroup` elements get the scale `scale_of(their peak)`, and `encode(lanes, its divisor)`.
  template <unsigned kGroup, class Scales, class ScaleOf, class Encode>
  __device__ __forceinline__ void emit_groups(const Vectors& values, const Vectors& weights,
                                              float factor, Scales scales, ScaleOf scale_of,
                                              Encode encode) const {
    constexpr unsigned kGroupBytes = kGroup * sizeof(T);
#pragma unroll
    for (unsigned step = 0; step < kSegmentVectors; ++step) {
      const Lanes lanes(values[step], weights[step]);
      const quantization::Scale scale =
          scale_of(quantization::times(lanes.template largest_in_group<kGroup>(), factor));
      store_codes(step, encode(lanes, scale.divisor));
      if (column_ % kGroupBytes == 0 && has(step)) scales.store(column(step) / kGroupBytes, scale);
    }
  }

  __device__ Vector load(const std::byte* row, unsigned step) const {
    if constexpr (kWhole) {
      return has(step) ? *as<Vector>(global(row) + column_ + step * kStepBytes) : Vector{};
    } else {
      return load_slowly(row, norm_.row_bytes, column(step));
    }
  }

  __device__ void store(std::byte* row, unsigned step, Vector vector) const {
    if constexpr (kWhole) {
      if (has(step)) *as<Vector>(row + column_ + step * kStepBytes) = vector;
    } else {
      store_slowly(row, norm_.row_bytes, column(step), vector);
    }
  }

  template <class Codes>
  __device__ void store_codes(unsigned step, Codes bytes) const {
    constexpr std::size_t kShrinkage = sizeof(Vector) / sizeof(Codes);
    if (!has(step)) return;
    std::byte* to = norm_.output + (start_ + column(step)) / kShrinkage;
    if constexpr (kWhole) {
      *as<Codes>(to) = bytes;
    } else {
      store_word(to,
                 smaller<unsigned>(sizeof(bytes), (norm_.row_bytes - column(step)) / kShrinkage), 0,
                 bytes);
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

  /// As many steps at a time as make 16 loads.
  template <int kMost, class Sources>
  __device__ __forceinline__ void sum_unrolled(const Sources& from, Vectors& sums) const {
    constexpr unsigned kDepth = kMost <= 4 ? 4 : 2;
    const GroupSize<kMost> size{from.count};
#pragma unroll
    for (unsigned first = 0; first < kSegmentVectors; first += kDepth) {
      OneBatch<Vector, kMost> inputs[kDepth];
#pragma unroll
      for (int source = 0; source < kMost; ++source) {
        const std::byte* row = from[size.has(source) ? source : 0];  // Cheaper than a branch.
#pragma unroll
        for (unsigned step = 0; step < kDepth; ++step)
          inputs[step].values[source] = load(row, first + step);
      }
#pragma unroll
      for (unsigned step = 0; step < kDepth; ++step)
        sums[first + step] =
            kMost == 1 ? inputs[step].values[0] : Reduction<T>{}(size, inputs[step]);
    }
  }

  /// A source at a time, with all of its steps in flight.
  template <class Sources>
  __device__ __forceinline__ void sum_in_turn(const Sources& from, Vectors& sums) const {
    static_assert(kSegmentVectors == 4);
    load_all(from[0], sums);
    Accumulator<T> totals[]{Accumulator<T>(sums[0]), Accumulator<T>(sums[1]),
                            Accumulator<T>(sums[2]), Accumulator<T>(sums[3])};
#pragma unroll 1
    for (int source = 1; source < from.count; ++source) {
      load_all(from[source], sums);
#pragma unroll
      for (unsigned step = 0; step < kSegmentVectors; ++step) totals[step].add(sums[step]);
    }
#pragma unroll
    for (unsigned step = 0; step < kSegmentVectors; ++step) sums[step] = totals[step].result();
  }

  const NormPlan& norm_;
  unsigned column_;  // In bytes.
  std::size_t row_;
  std::size_t start_;  // Of the row within an operand.
};

}  // namespace symmem::rms_norm::bulk
