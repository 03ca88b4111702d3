// PyTorch's tensors through their Python attributes, for calls that allocate their own results.
// PyTorch must have been imported.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "binding.hpp"

namespace symmem::python::pytorch {

using Sizes = std::vector<std::int64_t>;

/// As PyTorch prints sizes: `[2, 3]`.
std::string to_string(const Sizes& sizes);

/// A contiguous tensor.
class Packed {
 public:
  /// The tensor or a copy of it. Throws, calling it `name`, unless it is dense and on `device`.
  Packed(nb::handle tensor, std::string_view name, nb::handle device);

  // New tensors on the same device, with no values. `dtype` is a name in the module `torch`.
  [[nodiscard]] Packed empty_like() const;
  [[nodiscard]] Packed empty(const Sizes& sizes, const char* dtype) const;

  [[nodiscard]] const nb::object& object() const noexcept { return tensor_; }
  [[nodiscard]] Sizes sizes() const;

  /// Throws if symmem has no such type.
  [[nodiscard]] AnySpan span() const;
  /// The memory as elements of `type`, whatever its own.
  [[nodiscard]] AnySpan as(DataType type) const;

 private:
  explicit Packed(nb::object tensor) : tensor_(std::move(tensor)) {}

  nb::object tensor_;
};

}  // namespace symmem::python::pytorch
