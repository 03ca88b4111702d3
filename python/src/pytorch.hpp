// What DLPack does not say of a PyTorch tensor. None of these imports PyTorch.
#pragma once

#include <string_view>

#include "binding.hpp"

namespace symmem::python::pytorch {

/// Throws if the tensor's memory holds the negatives or conjugates of its values.
void require_plain_values(nb::handle tensor, std::string_view name);

/// Throws if autograd would expect a call on this tensor to have a derivative.
void require_no_gradient(nb::handle tensor, std::string_view name);

/// Whether an op with these arguments would get more from PyTorch's
/// dispatcher than a call of its kernel: from a mode, a subclass, autograd or the profiler.
bool needs_dispatcher(const nb::args& arguments);

/// Raises the tensor's version, so that a backward pass that needs its old values fails.
void count_write(nb::handle tensor);

/// The default stream unless PyTorch has been imported and has started to use CUDA.
StreamView current_stream(int ordinal);

}  // namespace symmem::python::pytorch
