#include "bench/request.hpp"

#include <algorithm>

#include <symmem/environment.hpp>
#include <symmem/limits.hpp>
#include <symmem/text.hpp>

#include "bench/operations.hpp"
#include "bench/values.hpp"
#include "console.hpp"

namespace symmem::cli {

void validate_norm(const Request& request) {
  const DataType type = request.type;
  require(is_float(type), "all-reduce-rms-norm takes floats");
  const DataType output = request.output_type.value_or(type);
  require(output == type || (is_float(output) && size_of(output) == 1),
          "--output-dtype must be the input's or an fp8 type, not {}", to_string(output));
  if (request.quantization != Quantization::none) {
    require(!request.output_type, "--quantization settles the output's type; omit --output-dtype");
    require(request.hidden % kQuantizedRowUnit == 0,
            "--quantization needs --hidden to be a multiple of {}", kQuantizedRowUnit);
  }
  const std::size_t row = std::min(request.hidden * size_of(type), std::ranges::max(request.sizes));
  require(row <= kMaxNormRowBytes, "--hidden: a row of {} bytes is past the limit of {}", row,
          kMaxNormRowBytes);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> items;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find(separator, begin), text.size());
    items.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return items;
}

std::vector<std::size_t> parse_sizes(std::string_view text) {
  std::vector<std::size_t> sizes;
  for (const std::string_view item : split(text, ',')) {
    const std::vector<std::string_view> parts = split(item, ':');
    require(parts.size() <= 3, "{} is not SIZE, FIRST:LAST or FIRST:LAST:FACTOR", in_quotes(item));
    const std::size_t first = parse_size(parts[0]);
    const std::size_t last = parts.size() > 1 ? parse_size(parts[1]) : first;
    const std::size_t factor = parts.size() > 2 ? parse_integer(parts[2], 2, 1 << 20) : 2;
    require(first <= last, "the range {} runs backwards", in_quotes(item));
    require(first > 0 || last == 0, "the range {} cannot grow from 0", in_quotes(item));

    sizes.push_back(first);
    while (first > 0 && sizes.back() <= last / factor) sizes.push_back(sizes.back() * factor);
  }
  return sizes;
}

DataType output_type_for(const Request& request) {
  if (request.quantization == Quantization::none) return request.output_type.value_or(request.type);
  return request.quantization == Quantization::nvfp4 ? DataType::uint8 : DataType::float8_e4m3;
}

int max_blocks_for(const Request& request) {
  return request.group.max_blocks.value_or(default_group_options().max_blocks.value_or(0));
}

void validate(const Request& request) {
  const Operation& operation = *request.operation;
  const Request defaults;
  const auto allow = [&](bool given, Takes option, std::string_view name) {
    require(!given || operation.takes(option), "{} does not apply to {}", name, operation.name);
  };
  allow(request.sizes != std::vector<std::size_t>{0}, kData, "--sizes");
  allow(request.algorithms != defaults.algorithms, kAlgorithm, "--algorithm");
  allow(!request.kernels.empty(), kKernel, "--kernel");
  allow(request.op != defaults.op, kOp, "--op");
  allow(request.in_place, kInPlace, "--in-place");
  allow(request.input_offset + request.output_offset != 0, kData, "--offset");
  allow(request.root != defaults.root, kRoot, "--root");
  allow(request.rows != defaults.rows, kRows, "--rows");
  allow(request.hidden != defaults.hidden, kNorm, "--hidden");
  allow(request.output_type.has_value(), kNorm, "--output-dtype");
  allow(request.quantization != defaults.quantization, kNorm, "--quantization");

  require(request.kernels.empty() || request.algorithms == defaults.algorithms,
          "--kernel and --algorithm exclude each other: a kernel has one algorithm");
  require(!request.in_place || request.input_offset == request.output_offset,
          "--in-place needs one --offset for both operands");
  require(operation.name != "broadcast" || request.input_offset == request.output_offset,
          "broadcast works in place, and needs one --offset for both operands");
  require(!request.in_place || request.rows == 1, "--in-place needs --rows 1");
  require(!request.in_place || output_type_for(request) == request.type,
          "--in-place needs an output of the input's type");
  require(is_integer(request.type) || !is_bitwise(request.op), "--op {} takes integers, not {}",
          to_string(request.op), to_string(request.type));
  if (operation.takes(kNorm)) validate_norm(request);
}

}  // namespace symmem::cli
