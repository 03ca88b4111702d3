// What ranks must agree on about a PyTorch call, and symmem does not see, as the tag of its call.
// The last two decimal digits stand for a dtype that is converted or sent as bytes, and the others
// for the rest. A plain call on one tensor of a type that symmem knows has the tag 0.
#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

#include <symmem/error.hpp>

namespace symmem::pytorch::distributed {

/// Tells apart PyTorch calls that become the same symmem call.
enum class Variant : std::uint8_t { plain, premul_sum, sparse_sum, allocation, suspension };

/// For each of the calls that a list is packed into or looped over. The first finds any difference
/// in the list's length, or in the size or dtype of any of its tensors.
std::uint32_t collective_tag(at::TensorList tensors, Variant variant = Variant::plain);

/// `tag` is PyTorch's.
std::uint16_t message_tag(at::ScalarType type, std::int64_t tag);

/// Adds to a mismatch's report what its tags stand for.
Error with_legend(const Error& error);

}  // namespace symmem::pytorch::distributed
