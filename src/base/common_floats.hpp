#pragma once

#include <symmem/data_type.hpp>

namespace symmem {

/// The types that models compute in. Kernels are specialised for them, and a switch can add them.
constexpr bool is_common_float(DataType type) noexcept {
  return type == DataType::float32 || type == DataType::float16 || type == DataType::bfloat16;
}

}  // namespace symmem
