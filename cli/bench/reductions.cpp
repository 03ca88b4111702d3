#include <algorithm>
#include <cmath>

#include "bench/layout.hpp"
#include "bench/workloads.hpp"

namespace symmem::cli {
namespace {

/// The norm's output from the definition, in fp64. The library's fp32 may differ in the last
/// places.
SharedPattern rms_normalized(const Pattern& residual, const Pattern& weight, DataType output_type,
                             Pattern::Shape shape) {
  const std::size_t hidden = shape.step;
  const auto value = [](const Pattern& pattern, std::size_t index) {
    return decode(pattern.type(), pattern[index]);
  };
  std::vector<double> squares(shape.period / hidden);
  for (std::size_t index = 0; index < shape.period; ++index) {
    squares[index / hidden] += value(residual, index) * value(residual, index);
  }
  shape.tolerance = output_type == DataType::float32 ? 64 : 1;
  return std::make_shared<Pattern>(output_type, shape, [&](std::size_t index) {
    const double mean = squares[index / hidden] / static_cast<double>(hidden);
    return encode(output_type, value(residual, index) / std::sqrt(mean + RmsNormOptions{}.epsilon) *
                                   value(weight, index));
  });
}

}  // namespace

Workload all_reduce(Testbed& testbed, std::size_t count) {
  Group& group = testbed.group();
  const Inputs inputs = inputs_for(testbed);
  const AnySpan input = operand(testbed, Region::input, count);
  const AnySpan output = operand(testbed, Region::output, input);
  return {.count = count,
          .inputs = {{input, inputs.of(group.rank())}},
          .outputs = {{output, inputs.reduced()}},
          .call = [=, &group](Selection selection, StreamView stream) {
            return group.all_reduce(input, output,
                                    {.op = inputs.op,
                                     .algorithm = selection.algorithm,
                                     .stream = stream,
                                     .kernel = selection.kernel});
          }};
}

Workload reduce(Testbed& testbed, std::size_t count) {
  Group& group = testbed.group();
  const Request& request = testbed.request();
  Workload workload = all_reduce(testbed, count);
  workload.call = [&, input = workload.inputs[0].memory, output = workload.outputs[0].memory](
                      Selection selection, StreamView stream) {
    return group.reduce(input, output, request.root,
                        {.op = request.op,
                         .algorithm = selection.algorithm,
                         .stream = stream,
                         .kernel = selection.kernel});
  };
  if (group.rank() != request.root) workload.outputs.clear();
  return workload;
}

template <Shares Kind>
Workload reduce_scatter(Testbed& testbed, std::size_t count) {
  Group& group = testbed.group();
  const std::size_t rows = testbed.request().rows;
  const Inputs inputs = inputs_for(testbed);
  const Division row = Division::of(Kind, count / rows, group.size());
  const std::size_t first = row.first(group.rank());
  const std::size_t share = row.counts[group.rank()];
  const AnySpan input = operand(testbed, Region::input, rows * row.total());
  const AnySpan output = operand(testbed, Region::output, part_of(input, first, rows * share));

  Workload workload{.count = input.count, .inputs = {{input, inputs.of(group.rank())}}};
  const SharedPattern reduced = inputs.reduced();
  for (std::size_t index = 0; index < rows && share > 0; ++index) {
    workload.outputs.push_back(
        {part_of(output, index * share, share), reduced, index * row.total() + first});
  }
  workload.call = [=, &group](Selection selection, StreamView stream) {
    ReduceScatterOptions options{.op = inputs.op,
                                 .algorithm = selection.algorithm,
                                 .rows = rows,
                                 .stream = stream,
                                 .kernel = selection.kernel};
    if (Kind == Shares::uneven) options.counts = row.counts;
    return group.reduce_scatter(input, output, options);
  };
  return workload;
}

template Workload reduce_scatter<Shares::equal>(Testbed&, std::size_t);
template Workload reduce_scatter<Shares::uneven>(Testbed&, std::size_t);

Workload all_reduce_rms_norm(Testbed& testbed, std::size_t count) {
  Group& group = testbed.group();
  const Request& request = testbed.request();
  const DataType type = request.type;
  const DataType output_type = request.output_type.value_or(type);
  const std::size_t hidden = std::clamp<std::size_t>(count, 1, request.hidden);
  count = count / hidden * hidden;

  // The norm works on whole rows, so the data repeats and moves by whole rows. The residual and
  // the weight are the inputs of two ranks that do not exist.
  Inputs inputs = inputs_for(testbed);
  inputs.shape = {.period = 7 * hidden, .step = hidden};
  const SharedPattern sum = inputs.reduced();
  const SharedPattern residual = inputs.of(group.size());
  const auto added = std::make_shared<Pattern>(type, inputs.shape, [&](std::size_t index) {
    return encode(type, decode(type, (*sum)[index]) + decode(type, (*residual)[index]));
  });
  const auto weight = std::make_shared<Pattern>(
      type, Pattern::Shape{.period = hidden, .step = 0},
      [&](std::size_t index) { return inputs.element(group.size() + 1, index); });

  // Only the operands that peers touch follow `--memory`.
  const AnySpan input = operand(testbed, Region::input, count);
  const AnySpan output{operand(testbed, Region::output, input).data, count, output_type};
  const AnySpan residual_in = testbed.memory(Region::residual, count, type, false);
  const AnySpan residual_out =
      request.in_place ? residual_in : testbed.memory(Region::residual_out, count, type, false);
  const AnySpan weights = testbed.memory(Region::weight, hidden, type, false);
  const RmsNormOperands operands{input, residual_in, weights, residual_out, output};
  return {.count = count,
          .inputs = {{input, inputs.of(group.rank())}, {residual_in, residual}, {weights, weight}},
          .outputs = {{residual_out, added},
                      {output, rms_normalized(*added, *weight, output_type, inputs.shape)}},
          .call = [=, &group](Selection selection, StreamView stream) {
            return group.all_reduce_rms_norm(
                operands,
                {.algorithm = selection.algorithm, .stream = stream, .kernel = selection.kernel});
          }};
}

}  // namespace symmem::cli
