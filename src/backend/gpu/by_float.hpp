#pragma once

#include <symmem/data_type.hpp>

namespace symmem::gpu {

/// A value for each type that `is_common_float`.
template <class Value>
class ByFloat {
 public:
  /// `make(T{})` gives one.
  template <class Make>
  explicit ByFloat(Make make)
      : float32_(make(float{})), float16_(make(Float16{})), bfloat16_(make(BFloat16{})) {}

  const Value& operator[](DataType type) const {
    if (type == DataType::float32) return float32_;
    return type == DataType::float16 ? float16_ : bfloat16_;
  }

 private:
  Value float32_;
  Value float16_;
  Value bfloat16_;
};

}  // namespace symmem::gpu
