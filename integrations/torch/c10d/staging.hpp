// symmem takes plain runs of elements: contiguous, with no lazy conjugation or negation. Any other
// tensor goes through a temporary one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <ATen/core/Tensor.h>

#include <symmem/span.hpp>

namespace symmem::pytorch::distributed {

/// The tensor itself if it is a plain run, or else a copy that is.
at::Tensor readable(const at::Tensor& tensor);

/// The tensor itself if it is a plain run, or else room for its elements.
at::Tensor writable(const at::Tensor& tensor);

/// Gives `tensor` the elements of `staged`, unless they are the same. An expanded tensor on the CPU
/// takes them if they repeat as its own do.
void write_back(const at::Tensor& tensor, const at::Tensor& staged);

/// Room for all the elements of `parts`, which must have the type of `like`.
at::Tensor room_for(at::TensorList parts, const at::Tensor& like);
at::Tensor pack(at::TensorList parts, const at::Tensor& like);
void unpack(at::TensorList parts, const at::Tensor& packed);

/// A view of all of `parts`, if they are plain runs of one type that lie back to back in one
/// storage, as those of `Tensor.split` do.
std::optional<at::Tensor> as_one_run(at::TensorList parts);

/// The addresses from a tensor's first element to its last.
struct Extent {
  explicit Extent(const at::Tensor& tensor);

  [[nodiscard]] bool overlaps(const Extent& other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }

  std::uintptr_t begin;
  std::uintptr_t end;
};

/// Whether the extents of any two overlap.
bool any_overlap(at::TensorList tensors);

/// `input`, or a copy of it if it overlaps `output` other than as symmem's calls in place do: with
/// the smaller of the two `offset` bytes into the larger. Both are plain runs.
at::Tensor apart_or_in_place(const at::Tensor& input, const at::Tensor& output, std::size_t offset);

/// For a call that only moves data. A type that symmem knows is kept, so that ranks that disagree
/// on it are caught; any other travels as bytes, and is named in the call's tag.
AnySpan payload(const at::Tensor& tensor);
std::size_t payload_count(const at::Tensor& tensor);

/// What a message's receiver must agree on with its sender.
struct Contents {
  std::int64_t bytes;
  std::int64_t type;  ///< An `at::ScalarType`.
};

Contents contents_of(const at::Tensor& tensor);

/// Throws `mismatch` unless the tensor has the size and dtype of what `peer` sends.
void require_fit(const at::Tensor& tensor, Contents sent, const Group& group, int peer);

void require_dense_on(c10::Device device, const at::Tensor& tensor);

// The shapes of PyTorch's lists of tensors.
const at::Tensor& only(at::TensorList list);
void require_one_for_each_rank(at::TensorList list, int ranks);
void require_pairs(at::TensorList inputs, at::TensorList outputs);
void require_same_type(const at::Tensor& first, const at::Tensor& second);

}  // namespace symmem::pytorch::distributed
