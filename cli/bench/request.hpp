#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/data_type.hpp>
#include <symmem/options.hpp>

#include "bench/pattern.hpp"
#include "run/mps.hpp"

namespace symmem::cli {

struct Operation;

/// With dynamic scales, the norm's rows are whole groups of NVFP4.
inline constexpr std::size_t kQuantizedRowUnit = 16;

/// What `symmem bench` was asked to measure.
struct Request {
  const Operation* operation = nullptr;
  std::optional<int> ranks;
  std::optional<std::string> device;
  MpsMode mps = MpsMode::automatic;
  GroupOptions group;

  std::vector<std::size_t> sizes;
  std::vector<Algorithm> algorithms = {Algorithm::automatic};
  std::vector<std::string> kernels;  ///< Normalised. They may include `all` and `automatic`.
  DataType type = DataType::float32;
  ReduceOp op = ReduceOp::sum;
  bool symmetric = true;
  bool in_place = false;
  std::size_t input_offset = 0;  ///< Elements from an aligned address to the operand.
  std::size_t output_offset = 0;
  int root = 0;
  std::size_t rows = 1;
  std::size_t hidden = 8192;
  std::optional<DataType> output_type;
  Quantization quantization = Quantization::none;

  bool eager = false;
  bool footprint = false;
  bool bind = true;
  std::optional<int> calls;
  std::optional<int> samples;
  double host_seconds = 0.1;  ///< How long the host samples one size, unless `samples` is set.
  std::uint64_t seed = 1;
  std::size_t period = Pattern::Shape().period;  ///< Of the data. A short one is quick to make.
  std::optional<std::string> json;
  std::optional<std::string> name;  ///< The words of its `--case`, if it is one.
};

std::vector<std::string_view> split(std::string_view text, char separator);

/// A list of sizes and ranges: `4K`, `1K:64M` (doubling), `1K:64M:4` (by that factor).
std::vector<std::size_t> parse_sizes(std::string_view text);

/// The type of the fused norm's output.
DataType output_type_for(const Request& request);

/// `--max-blocks`, or else the library's default.
int max_blocks_for(const Request& request);

/// Throws `invalid_argument` for an option that means nothing to the operation.
void validate(const Request& request);

/// Part of that. The library would refuse the same, but only after the operands had been filled.
void validate_norm(const Request& request);

}  // namespace symmem::cli
