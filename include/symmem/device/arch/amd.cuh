// AMD's CDNA 3 and 4. The compiler's atomics give each access its scope bits and fences, which
// scripts/amd_assembly.py checks. Not public.
#pragma once

#include <hip/hip_runtime.h>

#include <concepts>
#include <cstdint>
#include <type_traits>

#include <symmem/device/arch/parameters.hpp>

#if defined(__HIP_DEVICE_COMPILE__) && !defined(__gfx942__) && !defined(__gfx950__)
#error "Of AMD's GPUs, symmem supports gfx942 and gfx950"
#endif

// HIP has no such attribute. `grid_constant` does its job.
#ifndef __grid_constant__
#define __grid_constant__  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
#endif

namespace symmem::detail::isa {

/// The compiler would copy a parameter whose address escapes to each thread's scratch memory.
template <class Parameter>
__device__ __forceinline__ const Parameter& grid_constant(const Parameter& /*parameter*/) {
  return *(const Parameter*)__builtin_amdgcn_kernarg_segment_ptr();
}

// Time.

__device__ inline std::uint64_t global_nanoseconds() {
  return __builtin_amdgcn_s_memrealtime() * (1'000'000 / arch::kAmdClockKilohertz);
}

__device__ inline void sleep(unsigned nanoseconds) {
  constexpr int kUnits = 32;  // Of 64 cycles, so about a microsecond.
#pragma unroll 1
  for (unsigned slept = 0; slept < nanoseconds; slept += 1000) __builtin_amdgcn_s_sleep(kUnits);
}

__device__ inline void trap() { __builtin_trap(); }

// Waves and blocks.

struct Wave {
  __device__ static unsigned lane() {
    return __builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0));
  }
  __device__ static std::uint64_t ballot(bool value) { return __builtin_amdgcn_ballot_w64(value); }
  __device__ static std::uint32_t read(std::uint32_t word, unsigned source) {
    return __builtin_amdgcn_ds_bpermute(static_cast<int>(4 * source), static_cast<int>(word));
  }
};

/// The compiler may not copy this into the branches before it, so a wave has left them all here.
__device__ inline void reconverge() { __builtin_amdgcn_wave_barrier(); }

__device__ inline void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  reconverge();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

/// A block's barrier alone leaves global accesses in flight. A flag that one thread stores behind
/// it must not overtake those of another wave.
__device__ inline void finish_accesses() { asm volatile("s_waitcnt vmcnt(0)" ::: "memory"); }

__device__ inline void sync_block() {
  finish_accesses();
  __syncthreads();
}

__device__ inline bool sync_block_and(bool value) {
  finish_accesses();
  return __syncthreads_and(value ? 1 : 0) != 0;
}

// Addresses, and weak accesses.

template <class T>
using InGlobalMemory = __attribute__((address_space(1))) T;

/// Unlike a cast of the pointer, this does not cancel against the conversion back.
template <class T>
__device__ InGlobalMemory<T>* in_global_memory(T* address) {
  return (InGlobalMemory<T>*)reinterpret_cast<std::uintptr_t>(address);
}

template <class T>
__device__ T* global(T* address) {
  return (T*)in_global_memory(address);
}

template <class T>
__device__ T* summed_once(T* address) {
  return address;
}

using NativeVector = unsigned __attribute__((vector_size(16), may_alias));

__device__ inline uint4 load_streaming(const uint4* address) {
  const NativeVector words =
      __builtin_nontemporal_load(reinterpret_cast<const NativeVector*>(address));
  return {words[0], words[1], words[2], words[3]};
}

__device__ inline void store_streaming(uint4* address, uint4 vector) {
  __builtin_nontemporal_store(NativeVector{vector.x, vector.y, vector.z, vector.w},
                              reinterpret_cast<NativeVector*>(address));
}

__device__ inline void prefetch_to_l2(const void* /*address*/) {}

// Atomic accesses, and fences.

template <std::unsigned_integral T>
__device__ T load_relaxed(const T* address) {
  return __hip_atomic_load(in_global_memory(address), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

template <std::unsigned_integral T>
__device__ T load_acquire(const T* address) {
  return __hip_atomic_load(in_global_memory(address), __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM);
}

template <std::unsigned_integral T>
__device__ void store_relaxed(T* address, std::type_identity_t<T> value) {
  __hip_atomic_store(in_global_memory(address), value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

template <std::unsigned_integral T>
__device__ void add_relaxed(T* address, std::type_identity_t<T> value) {
  __hip_atomic_fetch_add(in_global_memory(address), value, __ATOMIC_RELAXED,
                         __HIP_MEMORY_SCOPE_SYSTEM);
}

/// Writes L2 back, and waits for that. clang 22 drops its own wait where the wave has no other
/// access in flight, so that a flag could overtake the data.
__device__ inline void release() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
  finish_accesses();
}

template <std::unsigned_integral T>
__device__ void store_release(T* address, std::type_identity_t<T> value) {
  release();
  store_relaxed(address, value);
}

template <std::unsigned_integral T>
__device__ void add_release(T* address, std::type_identity_t<T> value) {
  release();
  add_relaxed(address, value);
}

__device__ inline void fence_acq_rel() {
  release();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
}

/// A release fence for the threads of this GPU alone.
__device__ inline void release_to_device() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
  finish_accesses();
}

/// Gives acquire order to this thread's earlier load of `flag`.
__device__ inline void acquire(const std::uint64_t* /*flag*/) {
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
}

// Arithmetic. HIP's `__fadd_rn` and its like are plain operators, which the compiler may contract.

template <std::floating_point T>
__device__ T add(T a, T b) {
#pragma clang fp contract(off)
  return a + b;
}

template <std::floating_point T>
__device__ T multiply(T a, T b) {
#pragma clang fp contract(off)
  return a * b;
}

__device__ inline double divide(double a, double b) { return a / b; }

struct F16 {
  __device__ static float widen(std::uint16_t bits) { return __builtin_bit_cast(_Float16, bits); }
  __device__ static std::uint16_t narrow(float value) {
    asm("" : "+v"(value));  // Or a product would be rounded straight to 16 bits.
    return __builtin_bit_cast(std::uint16_t, static_cast<_Float16>(value));
  }
};

// There is no dependent launch, and no multicast: a kernel that uses that does not compile.

__device__ inline void grid_dependency_wait() {}
__device__ inline void launch_dependents() {}

inline constexpr bool kHasMultimem = false;

#define SYMMEM_UNSUPPORTED [[gnu::error("AMD GPUs have no multicast")]] __device__

SYMMEM_UNSUPPORTED void fence_alias();
template <class T>
SYMMEM_UNSUPPORTED T multimem_load_sum(const T* address);
template <class T>
SYMMEM_UNSUPPORTED void multimem_store(T* address, T value);
template <class T>
SYMMEM_UNSUPPORTED void multimem_add(T* address, T value);
SYMMEM_UNSUPPORTED uint4 multimem_load_sum_f32(const void* address);
SYMMEM_UNSUPPORTED uint4 multimem_load_sum_f16(const void* address);
SYMMEM_UNSUPPORTED uint4 multimem_load_sum_bf16(const void* address);
SYMMEM_UNSUPPORTED void multimem_store_vector(void* address, uint4 value);
SYMMEM_UNSUPPORTED void multimem_add_f32(void* address, uint4 value);
SYMMEM_UNSUPPORTED void multimem_add_f16(void* address, uint4 value);
SYMMEM_UNSUPPORTED void multimem_add_bf16(void* address, uint4 value);

#undef SYMMEM_UNSUPPORTED

}  // namespace symmem::detail::isa
