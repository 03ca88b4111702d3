#include "errors.hpp"

#include <string>

namespace symmem::pytorch {

void throw_for_pytorch(const Error& error) {
  const std::string message = c10::str("symmem: ", to_string(error.code()), ": ", error.what());
  switch (error.code()) {
    case ErrorCode::invalid_argument: C10_THROW_ERROR(ValueError, message);
    case ErrorCode::unsupported: C10_THROW_ERROR(NotImplementedError, message);
    case ErrorCode::out_of_memory: C10_THROW_ERROR(OutOfMemoryError, message);
    case ErrorCode::timeout: throw TimeoutError({__func__, __FILE__, __LINE__}, message);
    default: C10_THROW_ERROR(DistBackendError, message);
  }
}

}  // namespace symmem::pytorch
