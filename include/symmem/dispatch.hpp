// Turns a run-time data type into a C++ type, for a generic lambda, on the host or in a kernel.
#pragma once

#include <string>
#include <type_traits>

#include <symmem/attributes.hpp>
#include <symmem/data_type.hpp>
#include <symmem/error.hpp>

namespace symmem {

/// Returns `visitor(std::type_identity<T>{})`, where `T` is the storage type of `type`. On the host
/// a value that names no type throws `invalid_argument`; a kernel must not pass one.
#ifdef __NVCC__
#pragma nv_exec_check_disable  // The visitor need only run where it is called.
#endif
template <class Visitor>
SYMMEM_HOST_DEVICE decltype(auto) dispatch(DataType type, Visitor&& visitor) {
  switch (type) {
#define SYMMEM_CASE(name, Storage) \
  case DataType::name: return visitor(std::type_identity<Storage>{});
    SYMMEM_FOR_EACH_DATA_TYPE(SYMMEM_CASE)
#undef SYMMEM_CASE
  }
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  __builtin_unreachable();
#else
  throw Error(ErrorCode::invalid_argument,
              "unknown data type " + std::to_string(static_cast<int>(type)));
#endif
}

}  // namespace symmem
