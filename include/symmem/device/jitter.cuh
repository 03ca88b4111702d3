#pragma once

#include <cstdint>

#include <symmem/device/arch/isa.cuh>
#include <symmem/handle.hpp>

namespace symmem::detail {

inline __device__ __noinline__ void delay_at_random(std::uint32_t seed) {
  const auto time = static_cast<std::uint32_t>(clock64() >> 6);
  std::uint32_t hash = (seed + time) * 0x9E3779B1U + blockIdx.x * 64 + threadIdx.x / 32;
  hash = (hash ^ (hash >> 15)) * 0x85EBCA6BU;
  if (hash >> 28 == 0) isa::sleep((hash >> 8) % 20000);
}

}  // namespace symmem::detail

namespace symmem::device {

/// Marks a protocol step. Under `SYMMEM_JITTER`, one warp in 16 stops here for up to 20 us.
__device__ inline void jitter(const GroupHandle& group) {
  if (group.internal.jitter != 0) [[unlikely]] {
    detail::delay_at_random(group.internal.jitter);
  }
}

}  // namespace symmem::device
