// Inside the adapter, errors are symmem's. They become PyTorch's where PyTorch calls in.
#pragma once

#include <utility>

#include <c10/util/Exception.h>
#include <c10/util/StringUtil.h>

#include <symmem/error.hpp>

namespace symmem::pytorch {

/// Throws `invalid_argument` unless `condition` holds. The message is made only then.
template <class... Parts>
void require(bool condition, const Parts&... message) {
  if (!condition) [[unlikely]] {
    throw Error(ErrorCode::invalid_argument, c10::str(message...));
  }
}

/// Python sees its base class.
struct TimeoutError : c10::DistBackendError {
  using DistBackendError::DistBackendError;
};

/// Throws what Python sees as `ValueError`, `NotImplementedError`, `torch.OutOfMemoryError` or, for
/// a fault, `torch.distributed.DistBackendError`.
[[noreturn]] void throw_for_pytorch(const Error& error);

template <class Body>
decltype(auto) translate_errors(Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const Error& error) {
    throw_for_pytorch(error);
  }
}

}  // namespace symmem::pytorch
