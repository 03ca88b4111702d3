#include "bench/layout.hpp"
#include "bench/workloads.hpp"

namespace symmem::cli {
namespace {

/// The operands of a gather to every rank.
struct Gathering {
  Division division;
  AnySpan input;
  AnySpan output;
  Workload workload;

  Gathering(Testbed& testbed, Shares kind, std::size_t count)
      : division(Division::of(kind, count, testbed.group().size())),
        output(operand(testbed, Region::output, division.total())) {
    const Group& group = testbed.group();
    const Inputs inputs = inputs_for(testbed);
    input = operand(testbed, Region::input, division.share(output, group.rank()));
    workload = {.count = output.count, .inputs = {{input, inputs.of(group.rank())}}};
    for (int rank = 0; rank < group.size(); ++rank) {
      workload.outputs.push_back({division.share(output, rank), inputs.of(rank)});
    }
  }
};

SharedPattern constant(const std::vector<std::size_t>& counts) {
  return std::make_shared<Pattern>(DataType::int64,
                                   Pattern::Shape{.period = counts.size(), .step = 0},
                                   [&](std::size_t index) { return counts[index]; });
}

}  // namespace

template <Shares Kind>
Workload all_gather(Testbed& testbed, std::size_t count) {
  Gathering gathering(testbed, Kind, count);
  gathering.workload.call = [&group = testbed.group(), input = gathering.input,
                             output = gathering.output, counts = gathering.division.counts](
                                Selection selection, StreamView stream) {
    AllGatherOptions options{
        .algorithm = selection.algorithm, .stream = stream, .kernel = selection.kernel};
    if (Kind == Shares::uneven) options.counts = counts;
    return group.all_gather(input, output, options);
  };
  return gathering.workload;
}

template Workload all_gather<Shares::equal>(Testbed&, std::size_t);
template Workload all_gather<Shares::uneven>(Testbed&, std::size_t);

Workload gather(Testbed& testbed, std::size_t count) {
  Group& group = testbed.group();
  const int root = testbed.request().root;
  Gathering gathering(testbed, Shares::equal, count);
  if (group.rank() != root) gathering.workload.outputs.clear();
  gathering.workload.call = [&group, root, input = gathering.input, output = gathering.output](
                                Selection selection, StreamView stream) {
    return group.gather(
        input, output, root,
        {.algorithm = selection.algorithm, .stream = stream, .kernel = selection.kernel});
  };
  return gathering.workload;
}

Workload broadcast(Testbed& testbed, std::size_t count) {
  Group& group = testbed.group();
  const int root = testbed.request().root;
  const AnySpan data = operand(testbed, Region::input, count);
  Workload workload{.count = count, .outputs = {{data, inputs_for(testbed).of(root)}}};
  if (group.rank() == root) workload.inputs = workload.outputs;
  workload.call = [=, &group](Selection selection, StreamView stream) {
    return group.broadcast(
        data, root,
        {.algorithm = selection.algorithm, .stream = stream, .kernel = selection.kernel});
  };
  return workload;
}

Workload scatter(Testbed& testbed, std::size_t count) {
  Group& group = testbed.group();
  const int root = testbed.request().root;
  const Division division = Division::of(Shares::equal, count, group.size());
  const AnySpan input = operand(testbed, Region::input, division.total());
  const AnySpan output = operand(testbed, Region::output, division.share(input, group.rank()));
  const SharedPattern pattern = inputs_for(testbed).of(root);

  Workload workload{.count = input.count,
                    .outputs = {{output, pattern, division.first(group.rank())}}};
  if (group.rank() == root) workload.inputs = {{input, pattern}};
  workload.call = [=, &group](Selection selection, StreamView stream) {
    return group.scatter(
        input, output, root,
        {.algorithm = selection.algorithm, .stream = stream, .kernel = selection.kernel});
  };
  return workload;
}

Workload all_to_all(Testbed& testbed, std::size_t count) {
  Group& group = testbed.group();
  const Inputs inputs = inputs_for(testbed);
  const Division division = Division::of(Shares::equal, count, group.size());
  const AnySpan input = operand(testbed, Region::input, division.total());
  const AnySpan output = operand(testbed, Region::output, input);

  Workload workload{.count = input.count, .inputs = {{input, inputs.of(group.rank())}}};
  for (int rank = 0; rank < group.size(); ++rank) {
    workload.outputs.push_back(
        {division.share(output, rank), inputs.of(rank), division.first(group.rank())});
  }
  workload.call = [=, &group](Selection selection, StreamView stream) {
    return group.all_to_all(
        input, output,
        {.algorithm = selection.algorithm, .stream = stream, .kernel = selection.kernel});
  };
  return workload;
}

Workload all_to_all_uneven(Testbed& testbed, std::size_t count) {
  Group& group = testbed.group();
  const Inputs inputs = inputs_for(testbed);
  const AnySpan input = operand(testbed, Region::input, count);
  const AnySpan output = operand(testbed, Region::output, count);

  // Each sender rotates the shares by its rank, so every rank also receives `count` elements.
  const auto sent_by = [&](int sender) {
    Division division = Division::of(Shares::uneven, count, group.size());
    std::ranges::rotate(division.counts, division.counts.end() - sender);
    return division;
  };
  Workload workload{.count = count, .inputs = {{input, inputs.of(group.rank())}}};
  Division received;
  for (int rank = 0; rank < group.size(); ++rank) {
    const Division sent = sent_by(rank);
    received.counts.push_back(sent.counts[group.rank()]);
    workload.outputs.push_back(
        {received.share(output, rank), inputs.of(rank), sent.first(group.rank())});
  }

  const AnySpan send = testbed.memory(Region::send_counts, group.size(), DataType::int64, false);
  const AnySpan reported =
      testbed.memory(Region::received_counts, group.size(), DataType::int64, false);
  workload.inputs.push_back({send, constant(sent_by(group.rank()).counts)});
  workload.outputs.push_back({reported, constant(received.counts)});
  workload.call = [=, &group](Selection selection, StreamView stream) {
    return group.all_to_all_uneven(
        input, output, {.send = send, .received = reported},
        {.algorithm = selection.algorithm, .stream = stream, .kernel = selection.kernel});
  };
  return workload;
}

}  // namespace symmem::cli
