#include "c10d/staging.hpp"

#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>

#include "convert.hpp"
#include "errors.hpp"

namespace symmem::pytorch::distributed {
namespace {

bool is_plain_run(const at::Tensor& tensor) {
  return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

bool is_expanded(const at::Tensor& tensor) {
  return at::has_internal_overlap(tensor) == at::MemOverlap::Yes;
}

/// Writes each element of an expanded tensor once.
void write_expanded(const at::Tensor& tensor, const at::Tensor& values) {
  at::Tensor target = tensor;
  at::Tensor source = values;
  for (std::int64_t dimension = 0; dimension < tensor.dim(); ++dimension) {
    if (tensor.stride(dimension) != 0) continue;
    target = target.narrow(dimension, 0, 1);
    source = source.narrow(dimension, 0, 1);
  }
  const at::Tensor repeated = source.expand_as(values).contiguous();
  require(std::memcmp(repeated.const_data_ptr(), values.const_data_ptr(), values.nbytes()) == 0,
          "the result does not fit an expanded tensor of sizes ", tensor.sizes(), " and strides ",
          tensor.strides(), ": elements that share memory would differ");
  target.copy_(source);
}

}  // namespace

at::Tensor writable(const at::Tensor& tensor) {
  if (is_plain_run(tensor)) return tensor;
  return at::empty(tensor.sizes(), tensor.options());
}

at::Tensor readable(const at::Tensor& tensor) {
  at::Tensor staged = writable(tensor);
  if (!staged.is_same(tensor)) staged.copy_(tensor);
  return staged;
}

void write_back(const at::Tensor& tensor, const at::Tensor& staged) {
  if (staged.is_same(tensor) || tensor.numel() == 0) return;
  if (tensor.is_cpu() && is_expanded(tensor)) {
    write_expanded(tensor, staged.view(tensor.sizes()));
  } else {
    tensor.copy_(staged.view(tensor.sizes()));
  }
}

at::Tensor room_for(at::TensorList parts, const at::Tensor& like) {
  std::int64_t elements = 0;
  for (const at::Tensor& part : parts) {
    require_same_type(like, part);
    elements += part.numel();
  }
  return at::empty({elements}, like.options());
}

at::Tensor pack(at::TensorList parts, const at::Tensor& like) {
  at::Tensor packed = room_for(parts, like);
  std::int64_t start = 0;
  for (const at::Tensor& part : parts) {
    packed.narrow(0, start, part.numel()).view(part.sizes()).copy_(part);
    start += part.numel();
  }
  return packed;
}

void unpack(at::TensorList parts, const at::Tensor& packed) {
  std::int64_t start = 0;
  for (const at::Tensor& part : parts) {
    write_back(part, packed.narrow(0, start, part.numel()));
    start += part.numel();
  }
}

std::optional<at::Tensor> as_one_run(at::TensorList parts) {
  const at::Tensor& first = parts.front();
  std::int64_t elements = 0;
  for (const at::Tensor& part : parts) {
    if (!is_plain_run(part) || part.scalar_type() != first.scalar_type()) return std::nullopt;
    if (!part.is_alias_of(first)) return std::nullopt;
    if (part.storage_offset() != first.storage_offset() + elements) return std::nullopt;
    elements += part.numel();
  }
  return first.as_strided({elements}, {1});
}

Extent::Extent(const at::Tensor& tensor)
    : begin(reinterpret_cast<std::uintptr_t>(tensor.const_data_ptr())), end(begin) {
  if (tensor.numel() == 0) return;
  std::int64_t last = 0;
  for (std::int64_t dimension = 0; dimension < tensor.dim(); ++dimension) {
    last += (tensor.size(dimension) - 1) * tensor.stride(dimension);
  }
  end += (last + 1) * tensor.itemsize();
}

bool any_overlap(at::TensorList tensors) {
  if (tensors.size() < 2) return false;
  std::vector<Extent> extents;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.numel() != 0) extents.emplace_back(tensor);
  }
  std::ranges::sort(extents, {}, &Extent::begin);
  return std::ranges::adjacent_find(extents, &Extent::overlaps) != extents.end();
}

at::Tensor apart_or_in_place(const at::Tensor& input, const at::Tensor& output,
                             std::size_t offset) {
  const Extent in(input);
  const Extent out(output);
  const bool in_place = input.nbytes() < output.nbytes() ? in.begin == out.begin + offset
                                                         : out.begin == in.begin + offset;
  return in_place || !in.overlaps(out) ? input : input.clone();
}

AnySpan payload(const at::Tensor& tensor) {
  return find_data_type(tensor.scalar_type()) ? to_span(tensor) : to_bytes(tensor);
}

std::size_t payload_count(const at::Tensor& tensor) {
  return find_data_type(tensor.scalar_type()) ? tensor.numel() : tensor.nbytes();
}

const at::Tensor& only(at::TensorList list) {
  require(list.size() == 1, "a rank gives one tensor here, not ", list.size());
  return list.front();
}

void require_one_for_each_rank(at::TensorList list, int ranks) {
  require(std::cmp_equal(list.size(), ranks), "the list has ", list.size(),
          " tensors, and the group has ", ranks, " ranks");
}

void require_pairs(at::TensorList inputs, at::TensorList outputs) {
  require(inputs.size() == outputs.size(), "there are ", inputs.size(), " inputs and ",
          outputs.size(), " outputs");
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    require_same_type(inputs[index], outputs[index]);
  }
}

void require_same_type(const at::Tensor& first, const at::Tensor& second) {
  require(first.scalar_type() == second.scalar_type(), "the tensors must have one type, not ",
          first.scalar_type(), " and ", second.scalar_type());
}

Contents contents_of(const at::Tensor& tensor) {
  return {static_cast<std::int64_t>(tensor.nbytes()),
          static_cast<std::int64_t>(tensor.scalar_type())};
}

void require_fit(const at::Tensor& tensor, Contents sent, const Group& group, int peer) {
  const Contents room = contents_of(tensor);
  if (sent.bytes == room.bytes && sent.type == room.type) return;
  const auto describe = [](Contents contents) {
    const auto type = static_cast<at::ScalarType>(contents.type);
    return c10::str(contents.bytes / c10::elementSize(type), " x ", dtype_name(type));
  };
  throw Error(ErrorCode::mismatch,
              c10::str("expected ", describe(room), ", but ", rank_name(group.global_ranks(), peer),
                       " sent ", describe(sent)),
              peer);
}

void require_dense_on(c10::Device device, const at::Tensor& tensor) {
  require(tensor.layout() == at::kStrided, "a tensor must be dense, not ", tensor.layout());
  require(tensor.device() == device, "a tensor is on ", tensor.device(),
          ", and this rank's part in the call is on ", device);
}

}  // namespace symmem::pytorch::distributed
