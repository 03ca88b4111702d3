#pragma once

#include <string_view>
#include <vector>

#include "view.hpp"

namespace symmem::python {

/// The arrays of one call, which decide the stream that it runs on unless the caller names one.
class Operands {
 public:
  explicit Operands(Device device) : device_(device) {}

  void use(const View& view);
  void read(const View& view, std::string_view name);
  void write(const View& view, std::string_view name);

  /// `named`, or for `None` the stream that the arrays' libraries have current. Where no array has
  /// one, PyTorch and CuPy are asked. Throws if there are two different answers.
  [[nodiscard]] StreamView stream(nb::handle named) const;

 private:
  [[nodiscard]] StreamView current_stream() const;

  Device device_;
  bool from_pytorch_ = false;
  bool from_cupy_ = false;
  std::vector<View> from_others_;
};

}  // namespace symmem::python
