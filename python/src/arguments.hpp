// Python values as the library's. Calls take plain objects and convert them with these, so that a
// wrong one is a `symmem.Error` that names it, and so that a collective can tell its peers.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "binding.hpp"

namespace symmem::python {

[[noreturn]] void reject_value(std::string_view name, std::string_view wanted, nb::handle value);

/// Valid while `value` lives.
std::string_view to_text(nb::handle value, std::string_view name);
double to_real(nb::handle value, std::string_view name);
nb::list to_list(nb::handle value, std::string_view name);
nb::handle to_callable(nb::handle value, std::string_view name);

template <class Integer>
Integer to_integer(nb::handle value, std::string_view name) {
  using Limits = std::numeric_limits<Integer>;
  Integer result{};
  if (PyIndex_Check(value.ptr()) == 0) reject_value(name, "an integer", value);
  if (!nb::try_cast(value, result)) {
    reject_value(name, std::to_string(Limits::min()) + " to " + std::to_string(Limits::max()),
                 value);
  }
  return result;
}

template <class Enum>
Enum to_choice(nb::handle value, std::string_view name,
               std::initializer_list<std::pair<std::string_view, Enum>> choices) {
  const std::string_view text = to_text(value, name);
  std::string wanted;
  for (const auto& [word, choice] : choices) {
    if (word == text) return choice;
    wanted.append(wanted.empty() ? "one of " : ", ").append(word);
  }
  reject_value(name, wanted, value);
}

std::optional<int> to_optional_int(nb::handle value, std::string_view name);

/// A sequence of integers; empty for `None`.
std::vector<std::size_t> to_counts(nb::handle value);

/// Seconds, a `timedelta`, or `None`.
std::optional<Timeout> to_timeout(nb::handle value, std::string_view name = "timeout");

/// An integer handle, or an object with `cuda_stream` or `__cuda_stream__`.
StreamView to_stream(nb::handle value);

/// A `Device`, its name, or an object that prints as its name, such as a `torch.device`.
Device to_device(nb::handle value);

/// A name, or a NumPy, CuPy or PyTorch dtype.
DataType to_data_type(nb::handle value);

inline ReduceOp to_op(nb::handle value) { return parse_reduce_op(to_text(value, "op")); }

inline Algorithm to_algorithm(nb::handle value) {
  return parse_algorithm(to_text(value, "algorithm"));
}

inline std::string_view to_kernel(nb::handle kernel) {
  return kernel.is_none() ? std::string_view() : to_text(kernel, "kernel");
}

inline Quantization to_quantization(nb::handle name) {
  return name.is_none() ? Quantization::none : parse_quantization(to_text(name, "quantization"));
}

}  // namespace symmem::python
