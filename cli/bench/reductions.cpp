#include <algorithm>

#include "bench/layout.hpp"
#include "bench/workloads.hpp"

namespace symmem::cli {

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

}  // namespace symmem::cli
