// Dynamic scales in the packet kernel, where a warp holds a run of three lines.
//
// An NVFP4 group lies within a line. An fp8 group is whole lines, so a run touches at most two, and
// its warp tells the row's other warps the largest product that it has of each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <symmem/device/payload.cuh>

#include "collectives/rms_norm/gpu/quantize.cuh"

namespace symmem::rms_norm::ll {

/// The largest products of a run's first group and of the next.
struct Peaks {
  Magnitude first = 0;
  Magnitude second = 0;
};

/// The whole warp calls each member.
template <class T>
class RunQuantizer {
 public:
  using Word = std::uint32_t;
  using Words = device::Payload<Word>;

  /// `run` counts from the start of the row.
  __device__ RunQuantizer(const NormCall& norm, unsigned row, unsigned run, const Words& values,
                          const Words& weights)
      : norm_(norm),
        row_(row),
        first_line_(run * kRunLines),
        lines_{{values[0], weights[0]}, {values[1], weights[1]}, {values[2], weights[2]}} {}

  [[nodiscard]] __device__ __forceinline__ Peaks own_peaks() const {
    Peaks peaks;
#pragma unroll
    for (unsigned line = 0; line < kRunLines; ++line) {
      const Magnitude largest = lines_[line].largest();
      peaks.first = larger(peaks.first, in_first_group(line) ? largest : 0);
      peaks.second = larger(peaks.second, in_first_group(line) ? 0 : largest);
    }
    return {largest_among(peaks.first), largest_among(peaks.second)};
  }

  /// Some lane must note each run of the row, this one too.
  __device__ __forceinline__ void note(unsigned run, Peaks theirs) {
    const auto ahead = static_cast<int>(group_of(run * kRunLines) - group_of(first_line_));
    const auto pick = [&](int place) {
      return place == 0 ? theirs.first : place == 1 ? theirs.second : 0;
    };
    noted_ = {larger(noted_.first, pick(-ahead)), larger(noted_.second, pick(1 - ahead))};
  }

  __device__ __forceinline__ void store(float factor) const {
    norm_.scales.kind == Quantization::nvfp4 ? store_fp4(factor) : store_fp8(factor);
  }

 private:
  using Line = Products<T, Word>;
  static constexpr unsigned kLineElements = kLineBytes / sizeof(T);

  [[nodiscard]] __device__ bool per_token() const {
    return norm_.scales.kind == Quantization::fp8_per_token;
  }
  [[nodiscard]] __device__ unsigned group_of(unsigned row_line) const {
    return per_token() ? 0 : row_line / (quantization::kFp8Group / kLineElements);
  }
  [[nodiscard]] __device__ bool in_first_group(unsigned line) const {
    return group_of(first_line_ + line) == group_of(first_line_);
  }

  [[nodiscard]] __device__ unsigned hidden() const { return static_cast<unsigned>(norm_.hidden); }
  [[nodiscard]] __device__ unsigned column(unsigned line) const {
    return (first_line_ + line) * kLineElements + device::Warp::lane() * Line::kCount;
  }

  __device__ __forceinline__ void store_fp8(float factor) const {
    using Codes = std::conditional_t<Line::kCount == 2, std::uint16_t, std::uint8_t>;
    const auto scale_for = [&](Magnitude noted) {
      return quantization::fp8_scale(norm_.scales.kind,
                                     quantization::times(largest_among(noted), factor));
    };
    const quantization::Scale first = scale_for(noted_.first);
    const quantization::Scale second = scale_for(noted_.second);
    std::byte* row = norm_.output + row_ * hidden();
    const bool aligned = (device::low_bits(norm_.output) | hidden()) % sizeof(Codes) == 0;
#pragma unroll
    for (unsigned line = 0; line < kRunLines; ++line) {
      const unsigned at = column(line);
      if (at >= hidden()) break;
      const quantization::Scale scale = in_first_group(line) ? first : second;
      const auto codes = lines_[line].template to_fp8<Codes>(factor, scale.divisor);
      if (aligned) {
        *device::as<Codes>(row + at) = codes;
      } else {
        row[at] = static_cast<std::byte>(codes);
        if (at + 1 < hidden()) row[at + 1] = static_cast<std::byte>(codes >> 8);
      }
      if (per_token() ? at == 0 : at % quantization::kFp8Group == 0)
        norm_.scales.fp8_row(row_).store(at / quantization::kFp8Group, scale);
    }
  }

  __device__ __forceinline__ void store_fp4(float factor) const {
    using quantization::kFp4Group;
    // The first three lanes of a group each find its scale in one of the lines.
    constexpr unsigned kGroupLanes = kFp4Group / Line::kCount;
    const unsigned my_line = device::Warp::lane() % kGroupLanes;
    Magnitude largest = 0;
#pragma unroll
    for (unsigned line = 0; line < kRunLines; ++line) {
      const Magnitude in_line = lines_[line].template largest_in_group<kFp4Group>();
      if (line == my_line) largest = in_line;
    }
    const quantization::Scale scale = quantization::fp4_scale(quantization::times(largest, factor));

    std::byte* row = norm_.output + row_ * hidden() / 2;
#pragma unroll
    for (unsigned line = 0; line < kRunLines; ++line) {
      const float divisor =
          device::Warp::shuffle(scale.divisor, static_cast<int>(line), kGroupLanes);
      std::uint32_t codes = lines_[line].to_fp4(factor, divisor);
      if constexpr (Line::kCount == 1) codes |= device::Warp::shuffle_down(codes, 1) << 4;
      const unsigned at = column(line);
      if (at < hidden() && at % 2 == 0) row[at / 2] = static_cast<std::byte>(codes);
    }
    if (my_line < kRunLines && column(my_line) < hidden())
      norm_.scales.fp4_row(row_).store(column(my_line) / kFp4Group, scale);
  }

  const NormCall& norm_;
  unsigned row_;
  unsigned first_line_;
  Line lines_[kRunLines];
  Peaks noted_;
};

}  // namespace symmem::rms_norm::ll
