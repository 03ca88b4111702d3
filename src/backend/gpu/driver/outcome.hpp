#pragma once

#include <string>

namespace symmem::gpu {

struct Driver;

/// What a driver call returned, and enough to word an error. A vendor's `Outcome` is one of these.
template <class Result>
struct BasicOutcome {
  const Driver* driver;
  const char* call;
  Result result;  // Zero is success.

  explicit operator bool() const noexcept { return result == Result{}; }

  /// `cuMemCreate: CUDA_ERROR_OUT_OF_MEMORY`.
  [[nodiscard]] std::string describe() const;

  void check() const {
    if (result != Result{}) [[unlikely]] {
      raise();
    }
  }

  [[noreturn]] void raise() const;
};

}  // namespace symmem::gpu
