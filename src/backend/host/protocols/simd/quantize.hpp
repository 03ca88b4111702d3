// Dynamic scales, for one token of the norm or for a plain row. Each group's values are computed
// twice: for their largest magnitude, and then to be scaled and rounded.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/host/protocols/simd/formats.hpp"
#include "backend/host/protocols/simd/loops.hpp"
#include "backend/host/protocols/simd/normalize.hpp"
#include "backend/host/protocols/simd/vector.hpp"
#include "base/quantization.hpp"

namespace symmem::host::simd {

/// A row to be quantized: `values`, each times its `weight` if the row has any.
struct ScaledRow {
  const std::byte* values;
  const std::byte* weight;
  std::byte* output;
  std::size_t length;
};

/// The values of a row that share a scale.
template <class Isa, class T, bool Weighted>
class ScaleGroup {
 public:
  ScaleGroup(const ScaledRow& row, std::size_t first, std::size_t most)
      : row_(row), first_(first), count_(row.length - first < most ? row.length - first : most) {}

  [[nodiscard]] quantization::Magnitude largest() const {
    Bits lanes = {};
    for_each([&](Floats values, std::size_t, auto) {
      const Bits magnitudes = as<Bits>(values) & quantization::kMagnitudeBits;
      lanes = magnitudes > lanes ? magnitudes : lanes;
    });
    quantization::Magnitude most = 0;
    for (std::size_t lane = 0; lane < kLanes; ++lane)
      most = lanes[lane] > most ? lanes[lane] : most;
    return most;
  }

  void store_fp8(float factor) const {
    using Output = Format<Isa, Float8E4M3>;
    for_each([&](Floats values, std::size_t column, auto extent) {
      Memory<Isa, Output>::store(row_.output + column, Output::narrow(values * factor), extent);
    });
  }

  /// A group of 16 fills whole registers.
  void store_fp4(float factor) const {
    for_each([&](Floats values, std::size_t column, auto) {
      const auto codes = NarrowFormat<Isa, std::uint8_t>::truncate(
          quantization::round_to_e2m1<Bits>(values * factor));
      const auto pairs = as<Vector<std::uint16_t, kLanes / 2>>(codes);
      const auto bytes =
          __builtin_convertvector(pairs | pairs >> 4, Vector<std::uint8_t, kLanes / 2>);
      __builtin_memcpy(row_.output + column / 2, &bytes, sizeof(bytes));
    });
  }

 private:
  using Floats = Register<Isa, float>;
  using Bits = Register<Isa, std::uint32_t>;
  static constexpr std::size_t kLanes = Isa::kBytes / sizeof(float);

  /// Calls `visit(values, column, extent)` for each register's worth.
  template <class Visit>
  [[gnu::always_inline]] void for_each(const Visit& visit) const {
    using Access = Memory<Isa, Format<Isa, T>>;
    for_each_register<Isa>(count_, [&](std::size_t skipped, auto extent) {
      const std::size_t column = first_ + skipped;
      Floats values = Access::load(row_.values + column * sizeof(T), extent);
      if constexpr (Weighted) values *= Access::load(row_.weight + column * sizeof(T), extent);
      visit(values, column, extent);
    });
  }

  ScaledRow row_;
  std::size_t first_;
  std::size_t count_;
};

template <class Isa, class T>
[[gnu::flatten]] void normalize_and_quantize(const Token& shared_token) {
  const Token token = shared_token;  // A copy that the stores cannot alias.
  const quantization::Scales& scales = token.scales;
  const float factor = add_and_measure<Isa, T>(token) / token.scale;
  const std::size_t length =
      quantization::group_length(scales.kind, static_cast<unsigned>(token.hidden));
  const ScaledRow row{token.residual_out, token.weight, token.output, token.hidden};

  for (unsigned column = 0; column < scales.columns; ++column) {
    const ScaleGroup<Isa, T, true> group(row, column * length, length);
    const quantization::Magnitude largest = quantization::times(group.largest(), factor);
    if (scales.kind == Quantization::nvfp4) {
      const quantization::Scale scale = quantization::fp4_scale(largest);
      scales.fp4_row(0).store(column, scale);
      group.store_fp4(factor / scale.divisor);
    } else {
      const quantization::Scale scale = quantization::fp8_scale(scales.kind, largest);
      scales.fp8_row(0).store(column, scale);
      group.store_fp8(factor / scale.divisor);
    }
  }
}

template <class Isa, class T>
[[gnu::flatten]] void quantize_to_fp8(const Fp8Row& job) {
  const ScaledRow row{job.values, nullptr, job.output, job.length};
  const std::size_t length =
      quantization::group_length(job.kind, static_cast<unsigned>(row.length));
  for (std::size_t column = 0; column * length < row.length; ++column) {
    const ScaleGroup<Isa, T, false> group(row, column * length, length);
    const quantization::Scale scale = quantization::fp8_scale(job.kind, group.largest());
    __builtin_memcpy(job.scales + column * sizeof(float), &scale.bits, sizeof(float));
    group.store_fp8(1 / scale.divisor);
  }
}

}  // namespace symmem::host::simd
