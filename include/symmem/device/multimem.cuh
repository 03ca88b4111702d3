// Access to every rank's copy at once, through `BufferHandle::multicast`. All are relaxed, at
// system scope. They need sm_90: guard code that is also built for other GPUs with `kAvailable`.
#pragma once

#include <cstdint>
#include <type_traits>

#include <symmem/data_type.hpp>
#include <symmem/device/arch/isa.cuh>
#include <symmem/device/vector.cuh>

namespace symmem::device::multimem {

inline constexpr bool kAvailable = detail::isa::kHasMultimem;

template <class T>
concept Scalar = detail::OneOf<T, std::uint32_t, std::int32_t, std::uint64_t, float, double>;

/// The element types of a `Vector` that the switch can add. It sums 16-bit floats in fp32.
template <class T>
concept Lane = kDataTypeOf<T> == DataType::float32 || kDataTypeOf<T> == DataType::float16 ||
               kDataTypeOf<T> == DataType::bfloat16;

/// Goes between touching a place by its multicast address and by its ordinary one.
__device__ inline void fence() { detail::isa::fence_alias(); }

/// The sum of all ranks' values, added in an order that the switch picks.
template <Scalar T>
__device__ T load_sum(const T* address) {
  return detail::isa::multimem_load_sum(address);
}

template <Lane T>
__device__ Vector load_sum(const Vector* address) {
  if constexpr (kDataTypeOf<T> == DataType::float32) {
    return detail::isa::multimem_load_sum_f32(address);
  } else if constexpr (kDataTypeOf<T> == DataType::float16) {
    return detail::isa::multimem_load_sum_f16(address);
  } else {
    return detail::isa::multimem_load_sum_bf16(address);
  }
}

template <Scalar T>
__device__ void store(T* address, std::type_identity_t<T> value) {
  detail::isa::multimem_store(address, value);
}

__device__ inline void store(Vector* address, Vector value) {
  detail::isa::multimem_store_vector(address, value);
}

/// Adds to every rank's value, atomically for each element.
template <Scalar T>
__device__ void add(T* address, std::type_identity_t<T> value) {
  detail::isa::multimem_add(address, value);
}

template <Lane T>
__device__ void add(Vector* address, Vector value) {
  if constexpr (kDataTypeOf<T> == DataType::float32) {
    detail::isa::multimem_add_f32(address, value);
  } else if constexpr (kDataTypeOf<T> == DataType::float16) {
    detail::isa::multimem_add_f16(address, value);
  } else {
    detail::isa::multimem_add_bf16(address, value);
  }
}

}  // namespace symmem::device::multimem
