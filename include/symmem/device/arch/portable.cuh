// The operations of nvidia_shortcuts.cuh, from those that every vendor has. Not public.
#pragma once

#include <concepts>
#include <cstdint>

#include <symmem/device/arch/warp_in_wave.hpp>

namespace symmem::detail::isa {

using Warp = WarpInWave<Wave>;

/// With one barrier a block, the `threads` must be all of it.
template <int kBarrier>
__device__ bool barrier_or(bool value, unsigned /*threads*/) {
  return !sync_block_and(!value);
}

// Atomics end at 8 bytes, so a packet is two, which may arrive apart.

__device__ inline void store_relaxed(void* address, std::uint64_t low, std::uint64_t high) {
  store_relaxed(static_cast<std::uint64_t*>(address), low);
  store_relaxed(static_cast<std::uint64_t*>(address) + 1, high);
}

__device__ inline void store_relaxed_if(bool wanted, void* address, std::uint64_t low,
                                        std::uint64_t high) {
  if (wanted) store_relaxed(address, low, high);
}

__device__ inline void load_relaxed(const void* address, std::uint64_t& low, std::uint64_t& high) {
  low = load_relaxed(static_cast<const std::uint64_t*>(address));
  high = load_relaxed(static_cast<const std::uint64_t*>(address) + 1);
}

// Weak accesses to memory that holds any type. A load that is not made gives 0.

template <std::unsigned_integral Access>
__device__ auto load_if(bool wanted, const Access* address) {
  using AnyType [[gnu::may_alias]] = Access;
  return wanted ? *static_cast<const AnyType*>(global(address)) : 0U;
}

template <std::unsigned_integral Access>
__device__ void store_if(bool wanted, Access* address, std::uint64_t value) {
  using AnyType [[gnu::may_alias]] = Access;
  if (wanted) *static_cast<AnyType*>(global(address)) = static_cast<Access>(value);
}

}  // namespace symmem::detail::isa
