// Atomic access, at system scope, to 32- and 64-bit words in global or pinned host memory.
// Any order but `relaxed` makes a load acquire and a store release.
#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include <symmem/device/arch/isa.cuh>

namespace symmem::detail {

/// The type that `atomicAdd` and its kin take.
__device__ inline unsigned long long* atomic_word(std::uint64_t& counter) {
  return reinterpret_cast<unsigned long long*>(&counter);
}

}  // namespace symmem::detail

namespace symmem::device {

template <class T>
concept Flag = std::same_as<T, std::uint32_t> || std::same_as<T, std::uint64_t>;

template <Flag T>
__device__ T load_flag(const T* flag, std::memory_order order) {
  return order == std::memory_order_relaxed ? detail::isa::load_relaxed(flag)
                                            : detail::isa::load_acquire(flag);
}

template <Flag T>
__device__ void store_flag(T* flag, std::type_identity_t<T> value, std::memory_order order) {
  if (order == std::memory_order_relaxed) {
    detail::isa::store_relaxed(flag, value);
  } else {
    detail::isa::store_release(flag, value);
  }
}

template <Flag T>
__device__ void add_to_flag(T* flag, std::type_identity_t<T> value, std::memory_order order) {
  if (order == std::memory_order_relaxed) {
    detail::isa::add_relaxed(flag, value);
  } else {
    detail::isa::add_release(flag, value);
  }
}

/// An acquire and release fence, at system scope.
__device__ inline void fence() { detail::isa::fence_acq_rel(); }

/// Whether a growing counter has got to `wanted`, even if it has wrapped on the way.
template <Flag T>
__device__ bool has_reached(T counter, std::type_identity_t<T> wanted) {
  return static_cast<std::make_signed_t<T>>(counter - wanted) >= 0;
}

}  // namespace symmem::device
