// The fused norm's workload. Its reference is the definition, in fp64, so the library's fp32 may
// differ in the last places.
#include <algorithm>
#include <cmath>
#include <vector>

#include <symmem/arithmetic.hpp>

#include "bench/layout.hpp"
#include "bench/workloads.hpp"

namespace symmem::cli {
namespace {

constexpr std::size_t kPeriodRows = 7;

/// A pattern's shape, if it repeats and moves by whole rows.
Pattern::Shape in_rows(std::size_t row_length, Bits tolerance = 0, bool packed = false) {
  return {kPeriodRows * row_length, row_length, tolerance, packed};
}

Bits tolerance_of(DataType type) { return type == DataType::float32 ? 64 : 1; }

/// One period of the norm, before it is rounded.
std::vector<double> rms_normalized(const Pattern& residual, const Pattern& weight) {
  const std::size_t hidden = residual.step();
  const auto value = [](const Pattern& pattern, std::size_t index) {
    return decode(pattern.type(), pattern[index]);
  };
  std::vector<double> squares(kPeriodRows);
  std::vector<double> norm(kPeriodRows * hidden);
  for (std::size_t index = 0; index < norm.size(); ++index) {
    squares[index / hidden] += value(residual, index) * value(residual, index);
  }
  for (std::size_t index = 0; index < norm.size(); ++index) {
    const double mean = squares[index / hidden] / static_cast<double>(hidden);
    norm[index] =
        value(residual, index) / std::sqrt(mean + RmsNormOptions{}.epsilon) * value(weight, index);
  }
  return norm;
}

/// The scale of a group whose largest magnitude is `largest`.
double scale_of(Quantization kind, double largest) {
  if (kind == Quantization::nvfp4) {
    return decode(DataType::float8_e4m3, encode(DataType::float8_e4m3, largest / 6));
  }
  const double scale =
      std::max(largest, kind == Quantization::fp8_per_token ? 0x1p-9 : 1e-10) / 448;
  return kind == Quantization::fp8_per_128_pow2 ? std::exp2(std::ceil(std::log2(scale))) : scale;
}

/// Divides each group of `norm` by its scale, and returns the scales, row by row.
SharedPattern take_scales(std::vector<double>& norm, Quantization kind) {
  const std::size_t hidden = norm.size() / kPeriodRows;
  const bool fp4 = kind == Quantization::nvfp4;
  const std::size_t length = kind == Quantization::fp8_per_token ? hidden : fp4 ? 16 : 128;
  std::vector<double> scales;
  for (std::size_t first = 0; first < norm.size();) {
    const auto group = std::span(norm).subspan(first, std::min(length, hidden - first % hidden));
    const auto [least, most] = std::ranges::minmax(group);
    const double scale = scales.emplace_back(scale_of(kind, std::max(-least, most)));
    for (double& value : group) value *= scale != 0 ? 1 / scale : 0;
    first += group.size();
  }
  const DataType type = fp4 ? DataType::float8_e4m3 : DataType::float32;
  return std::make_shared<Pattern>(type, in_rows(scales.size() / kPeriodRows, tolerance_of(type)),
                                   [&](std::size_t index) { return encode(type, scales[index]); });
}

/// `uint8` stands for pairs of e2m1.
SharedPattern rounded(const std::vector<double>& norm, DataType type) {
  const bool packed = type == DataType::uint8;
  const std::size_t row_length = norm.size() / kPeriodRows / (packed ? 2 : 1);
  return std::make_shared<Pattern>(
      type, in_rows(row_length, tolerance_of(type), packed), [&](std::size_t index) {
        if (!packed) return encode(type, norm[index]);
        return encode_e2m1(norm[2 * index]) | encode_e2m1(norm[2 * index + 1]) << 4;
      });
}

}  // namespace

Workload all_reduce_rms_norm(Testbed& testbed, std::size_t count) {
  Group& group = testbed.group();
  const Request& request = testbed.request();
  const DataType type = request.type;
  const Quantization kind = request.quantization;
  const std::size_t unit = kind == Quantization::none ? 1 : kQuantizedRowUnit;
  const std::size_t hidden = std::clamp(round_down(count, unit), unit, request.hidden);
  const std::size_t tokens = count / hidden;
  count = tokens * hidden;

  // The residual and the weight are the inputs of two ranks that do not exist.
  Inputs inputs = inputs_for(testbed);
  inputs.shape = in_rows(hidden);
  const SharedPattern sum = inputs.reduced();
  const SharedPattern residual = inputs.of(group.size());
  const auto added = std::make_shared<Pattern>(type, inputs.shape, [&](std::size_t index) {
    return encode(type, decode(type, (*sum)[index]) + decode(type, (*residual)[index]));
  });
  const auto weight = std::make_shared<Pattern>(
      type, Pattern::Shape{.period = hidden, .step = 0},
      [&](std::size_t index) { return inputs.element(group.size() + 1, index); });
  std::vector<double> norm = rms_normalized(*added, *weight);
  const SharedPattern scales = kind == Quantization::none ? nullptr : take_scales(norm, kind);
  const SharedPattern values = rounded(norm, output_type_for(request));

  // Only the operands that peers touch follow `--memory`.
  const AnySpan input = operand(testbed, Region::input, count);
  const AnySpan output{operand(testbed, Region::output, input).data, tokens * values->step(),
                       values->type()};
  const AnySpan residual_in = testbed.memory(Region::residual, count, type, false);
  const AnySpan residual_out =
      request.in_place ? residual_in : testbed.memory(Region::residual_out, count, type, false);
  const AnySpan weights = testbed.memory(Region::weight, hidden, type, false);
  RmsNormOperands operands{input, residual_in, weights, residual_out, output};
  std::vector<Piece> outputs{{residual_out, added}, {output, values}};
  if (scales) {
    operands.scales_out =
        testbed.memory(Region::scales, tokens * scales->step(), scales->type(), false);
    outputs.push_back({operands.scales_out, scales});
  }
  return {.count = count,
          .inputs = {{input, inputs.of(group.rank())}, {residual_in, residual}, {weights, weight}},
          .outputs = outputs,
          .approximate = true,
          .call = [=, &group](Selection selection, StreamView stream) {
            return group.all_reduce_rms_norm(operands, {.algorithm = selection.algorithm,
                                                        .stream = stream,
                                                        .kernel = selection.kernel,
                                                        .quantization = kind});
          }};
}

}  // namespace symmem::cli
