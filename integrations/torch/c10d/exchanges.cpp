// The calls that only move data.
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include <c10/util/SmallVector.h>

#include "c10d/collectives.hpp"
#include "c10d/staging.hpp"
#include "c10d/tags.hpp"
#include "errors.hpp"

namespace symmem::pytorch::distributed {
namespace {

void require_equal_parts(at::TensorList parts, const at::Tensor& like, int ranks) {
  require_one_for_each_rank(parts, ranks);
  for (const at::Tensor& part : parts) {
    require(part.numel() == like.numel(), "a tensor of the list has sizes ", part.sizes(),
            ", and this rank's own has ", like.sizes());
  }
}

CopyOptions copy_options(const Invocation& call, const at::Tensor& tensor) {
  return call.with(CopyOptions{.tag = collective_tag(tensor)});
}

/// One count for each rank, in the units of `payload`.
using Counts = c10::SmallVector<std::size_t, 16>;

Counts counts_of(at::TensorList parts) {
  Counts counts;
  for (const at::Tensor& part : parts) counts.push_back(payload_count(part));
  return counts;
}

/// `splits` are in rows. None means equal shares.
Counts counts_of(const at::Tensor& tensor, at::IntArrayRef splits, int ranks) {
  require(tensor.dim() > 0, "a tensor with no dimensions cannot be split");
  const std::int64_t rows = tensor.size(0);
  if (splits.empty()) {
    require(rows % ranks == 0, rows, " rows do not divide among ", ranks, " ranks");
    Counts shares(ranks, payload_count(tensor) / ranks);
    return shares;
  }
  require(std::cmp_equal(splits.size(), ranks), "there are ", splits.size(), " split sizes for ",
          ranks, " ranks");
  const std::size_t row = rows == 0 ? 0 : payload_count(tensor) / rows;
  Counts counts;
  std::int64_t left = rows;
  for (const std::int64_t split : splits) {
    require(split >= 0, "the split sizes ", splits, " must not be negative");
    if (left >= 0) left -= split;  // Stops before it can overflow.
    counts.push_back(split * row);
  }
  require(left == 0, "the split sizes ", splits, " do not add up to the tensor's ", rows, " rows");
  return counts;
}

/// All-to-allv between plain runs. If they overlap, what is sent is what was there before.
void all_to_all_uneven(const Invocation& call, const at::Tensor& in, const Counts& send,
                       const at::Tensor& out, const Counts& receive) {
  const at::Tensor source = Extent(in).overlaps(Extent(out)) ? in.clone() : in;
  const HostCounts counts{{send.data(), send.size()}, {receive.data(), receive.size()}};
  call.group.all_to_all_uneven(payload(source), payload(out), counts, copy_options(call, in));
}

}  // namespace

void broadcast(const Invocation& call, int root) {
  const at::Tensor& tensor = only(call.outputs);
  const bool sends = call.group.rank() == root;
  const at::Tensor staged = sends ? readable(tensor) : writable(tensor);
  call.group.broadcast(payload(staged), root, copy_options(call, tensor));
  if (!sends) write_back(tensor, staged);
}

void all_gather(const Invocation& call) {
  require_pairs(call.inputs, call.outputs);
  const auto options = call.with(AllGatherOptions{.tag = collective_tag(call.inputs)});
  for (std::size_t index = 0; index < call.inputs.size(); ++index) {
    const at::Tensor& input = call.inputs[index];
    const at::Tensor out = writable(call.outputs[index]);
    const at::Tensor in =
        apart_or_in_place(readable(input), out, call.group.rank() * input.nbytes());
    call.group.all_gather(payload(in), payload(out), options);
    write_back(call.outputs[index], out);
  }
}

void all_gather_list(const Invocation& call) {
  require_one_for_each_rank(call.outputs, call.group.size());
  const Counts counts = counts_of(call.outputs);
  const at::Tensor in = readable(only(call.inputs));
  const at::Tensor out = room_for(call.outputs, in);
  call.group.all_gather(payload(in), payload(out),
                        call.with(AllGatherOptions{.counts = {counts.data(), counts.size()},
                                                   .tag = collective_tag(in)}));
  unpack(call.outputs, out);
}

void all_gather_lists(const Invocation& call) {
  const std::size_t each = call.inputs.size();
  require(each != 0 && call.outputs.size() == each * call.group.size(), "there are ",
          call.outputs.size(), " outputs for ", each, " inputs on ", call.group.size(), " ranks");
  for (std::size_t index = 0; index < call.outputs.size(); ++index) {
    const at::Tensor& input = call.inputs[index % each];
    require(call.outputs[index].numel() == input.numel(), "an output has sizes ",
            call.outputs[index].sizes(), " and its input ", input.sizes());
  }
  const at::Tensor in = pack(call.inputs, call.inputs.front());
  const at::Tensor out = room_for(call.outputs, in);
  call.group.all_gather(payload(in), payload(out),
                        call.with(AllGatherOptions{.tag = collective_tag(call.inputs)}));
  unpack(call.outputs, out);
}

void gather(const Invocation& call, int root) {
  const at::Tensor in = readable(only(call.inputs));
  const at::TensorList parts = call.group.rank() == root ? call.outputs : at::TensorList();
  if (parts.size() > 1) require_equal_parts(parts, in, call.group.size());
  const at::Tensor out = room_for(parts, in);
  call.group.gather(payload(in), payload(out), root, copy_options(call, in));
  unpack(parts, out);
}

void scatter(const Invocation& call, int root) {
  const at::Tensor& output = only(call.outputs);
  if (call.group.rank() == root) require_equal_parts(call.inputs, output, call.group.size());
  const at::Tensor in = pack(call.inputs, output);
  const at::Tensor out = writable(output);
  call.group.scatter(payload(in), payload(out), root, copy_options(call, in));
  write_back(output, out);
}

void all_to_all(const Invocation& call, at::IntArrayRef input_splits,
                at::IntArrayRef output_splits) {
  require_pairs(call.inputs, call.outputs);
  const at::Tensor& input = only(call.inputs);
  const at::Tensor& output = only(call.outputs);
  const int ranks = call.group.size();
  if (!input_splits.empty() || !output_splits.empty()) {
    const Counts send = counts_of(input, input_splits, ranks);
    const Counts receive = counts_of(output, output_splits, ranks);
    const at::Tensor out = writable(output);
    all_to_all_uneven(call, readable(input), send, out, receive);
    write_back(output, out);
    return;
  }
  require(input.dim() > 0 && input.size(0) % ranks == 0, "the rows of a tensor of sizes ",
          input.sizes(), " do not divide among ", ranks, " ranks");
  const at::Tensor out = writable(output);
  const at::Tensor in = readable(input);
  if (in.is_cpu()) {
    // Peers may have passed splits. On the CPU the uneven call costs only a microsecond more.
    require(out.numel() == in.numel(), "the output has ", out.numel(), " elements, and the input ",
            in.numel());
    const Counts shares = counts_of(in, {}, ranks);
    all_to_all_uneven(call, in, shares, out, shares);
  } else {
    const at::Tensor source = apart_or_in_place(in, out, 0);
    call.group.all_to_all(payload(source), payload(out), copy_options(call, in));
  }
  write_back(output, out);
}

void all_to_all_list(const Invocation& call) {
  require_one_for_each_rank(call.inputs, call.group.size());
  require_pairs(call.inputs, call.outputs);
  const at::Tensor& like = call.inputs.front();
  const std::optional<at::Tensor> inputs = as_one_run(call.inputs);
  const std::optional<at::Tensor> outputs = as_one_run(call.outputs);
  const at::Tensor in = inputs ? *inputs : pack(call.inputs, like);
  const at::Tensor out = outputs ? *outputs : room_for(call.outputs, like);
  all_to_all_uneven(call, in, counts_of(call.inputs), out, counts_of(call.outputs));
  if (!outputs) unpack(call.outputs, out);
}

}  // namespace symmem::pytorch::distributed
