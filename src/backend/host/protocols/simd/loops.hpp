// The arithmetic of the host collectives, compiled once for each instruction set.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include <symmem/data_type.hpp>
#include <symmem/options.hpp>

#include "base/quantization.hpp"
#include "base/settings.hpp"

namespace symmem::host {

inline constexpr std::size_t kCacheLine = 64;

/// Folds the sources in order and stores the result to every destination. A destination may be one
/// of the sources.
struct Fold {
  const std::byte* const* sources;
  std::byte* const* destinations;
  int source_count;
  int destination_count;
  std::size_t bytes;
  bool bypass_cache = false;  // A hint, for results that the caches could not keep anyway.
  int ranks = source_count;   // What `avg` divides by.
};

/// One token of the fused norm. `residual_out` and `output` may each be `residual`.
struct Token {
  const std::byte* sum;
  const std::byte* residual;
  const std::byte* weight;
  std::byte* residual_out;
  std::byte* output;
  std::size_t hidden;
  float epsilon;
  float scale;
  quantization::Scales scales = {};  // From this token's row on.
};

/// From +0, adds each source times its weight in order, unfused and in fp32, and rounds once.
struct WeightedSum {
  const std::byte* const* sources;
  const float* weights;
  int count;
  std::byte* destination;
  std::size_t bytes;
};

/// Rounds one row to fp8, with the dynamic scales that the norm would give it.
struct Fp8Row {
  const std::byte* values;
  std::byte* output;
  std::byte* scales;
  std::size_t length;
  Quantization kind;
};

using FoldLoop = void (*)(const Fold&);
using NormLoop = void (*)(const Token&);
using WeightedSumLoop = void (*)(const WeightedSum&);
using Fp8Loop = void (*)(const Fp8Row&);

/// Every set gives the same bits. Call the loops under a `StandardFloatMode`.
struct Loops {
  static constexpr std::size_t kTypes = kAllDataTypes.size();
  static constexpr std::size_t kOps = static_cast<std::size_t>(ReduceOp::bit_xor) + 1;

  // Null for the pairs that the runtime refuses.
  [[nodiscard]] FoldLoop fold(DataType type, ReduceOp op) const {
    return folds[static_cast<std::size_t>(type)][static_cast<std::size_t>(op)];
  }
  [[nodiscard]] NormLoop norm(DataType input, DataType output) const {
    return norms[static_cast<std::size_t>(input)][static_cast<std::size_t>(output)];
  }
  /// With dynamic scales of any kind.
  [[nodiscard]] NormLoop quantizing_norm(DataType input) const {
    return quantizing_norms[static_cast<std::size_t>(input)];
  }
  [[nodiscard]] WeightedSumLoop weighted_sum(DataType type) const {
    return weighted_sums[static_cast<std::size_t>(type)];
  }
  [[nodiscard]] Fp8Loop to_fp8(DataType input) const {
    return fp8_rows[static_cast<std::size_t>(input)];
  }

  std::array<std::array<FoldLoop, kOps>, kTypes> folds = {};
  std::array<std::array<NormLoop, kTypes>, kTypes> norms = {};
  std::array<NormLoop, kTypes> quantizing_norms = {};
  std::array<WeightedSumLoop, kTypes> weighted_sums = {};
  std::array<Fp8Loop, kTypes> fp8_rows = {};

  /// Starts to take the first lines of a range that is about to be written from their last readers.
  void (*claim)(std::byte* data, std::size_t bytes) = nullptr;
};

extern const Loops kBaselineLoops;
extern const Loops kAvx2Loops;
extern const Loops kAvx512Loops;

struct InstructionSet {
  std::string_view name;
  const Loops* loops;  // Null if this processor cannot run them.
};

/// Whether `memcpy` fills lines that another core holds faster than vector stores do.
bool copies_beat_stores();

/// From the plainest to the widest.
std::span<const InstructionSet> instruction_sets();

/// The one that the settings force, or else the widest that runs here.
const InstructionSet& select_instruction_set(const Settings& settings);

}  // namespace symmem::host
