// NVIDIA's GPUs, from sm_80. Not public.
#pragma once

#include <cstdint>

namespace symmem::detail::isa {

template <class Parameter>
__device__ __forceinline__ const Parameter& grid_constant(const Parameter& parameter) {
  return parameter;  // NOLINT(bugprone-return-const-ref-from-parameter): it lasts for the kernel.
}

// Time.

__device__ inline std::uint64_t global_nanoseconds() {
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__device__ inline void sleep(unsigned nanoseconds) { __nanosleep(nanoseconds); }
__device__ inline void trap() { __trap(); }

// Waves, which are warps here, and blocks.

struct Wave {
  __device__ static unsigned lane() {
    unsigned index = 0;
    asm("mov.u32 %0, %%laneid;" : "=r"(index));
    return index;
  }
  __device__ static std::uint64_t ballot(bool value) { return __ballot_sync(~0U, value ? 1 : 0); }
  __device__ static std::uint32_t read(std::uint32_t word, unsigned source) {
    return __shfl_sync(~0U, word, static_cast<int>(source));
  }
};

__device__ inline void reconverge() {}  // Each thread makes progress by itself.
__device__ inline void sync_warp() { __syncwarp(); }
__device__ inline void sync_block() { __syncthreads(); }
__device__ inline bool sync_block_and(bool value) { return __syncthreads_and(value ? 1 : 0) != 0; }

// Addresses, and weak accesses.

/// Unlike the intrinsic, the instruction does not cancel against the conversion back.
template <class T>
__device__ T* global(T* generic) {
  std::uint64_t address = 0;
  asm("cvta.to.global.u64 %0, %1;" : "=l"(address) : "l"(generic));
  return static_cast<T*>(__cvta_global_to_generic(address));
}

/// Keeps the compiler from repeating the sum that gave `address` under each access's predicate.
template <class T>
__device__ __forceinline__ T* summed_once(T* address) {
  return __isGlobal(address) != 0 ? global(address) : address;
}

__device__ inline uint4 load_streaming(const uint4* address) { return __ldcs(address); }

/// Marks the line as the first to leave the caches. clang lacks the intrinsic.
__device__ inline void store_streaming(uint4* address, uint4 vector) {
  asm volatile("st.global.cs.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(vector.x),
               "r"(vector.y), "r"(vector.z), "r"(vector.w)
               : "memory");
}

/// A hint, which reads nothing and cannot fault.
__device__ inline void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Order.

__device__ inline void fence_acq_rel() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }
__device__ inline void fence_alias() { asm volatile("fence.proxy.alias;" ::: "memory"); }

__device__ inline void grid_dependency_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ inline void launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// An instruction's name must be a literal, so macros write the families.
// NOLINTBEGIN(bugprone-macro-parentheses, readability-non-const-parameter)

#define SYMMEM_LOAD(name, instruction, Type, constraint)                                  \
  __device__ inline Type name(const Type* address) {                                      \
    Type value = 0;                                                                       \
    asm volatile(instruction " %0, [%1];" : constraint(value) : "l"(address) : "memory"); \
    return value;                                                                         \
  }

#define SYMMEM_STORE(name, instruction, Type, constraint)                                \
  __device__ inline void name(Type* address, Type value) {                               \
    asm volatile(instruction " [%0], %1;" ::"l"(address), constraint(value) : "memory"); \
  }

SYMMEM_LOAD(load_relaxed, "ld.relaxed.sys.global.b32", std::uint32_t, "=r")
SYMMEM_LOAD(load_relaxed, "ld.relaxed.sys.global.b64", std::uint64_t, "=l")
SYMMEM_LOAD(load_acquire, "ld.acquire.sys.global.b32", std::uint32_t, "=r")
SYMMEM_LOAD(load_acquire, "ld.acquire.sys.global.b64", std::uint64_t, "=l")
SYMMEM_STORE(store_relaxed, "st.relaxed.sys.global.b32", std::uint32_t, "r")
SYMMEM_STORE(store_relaxed, "st.relaxed.sys.global.b64", std::uint64_t, "l")
SYMMEM_STORE(store_release, "st.release.sys.global.b32", std::uint32_t, "r")
SYMMEM_STORE(store_release, "st.release.sys.global.b64", std::uint64_t, "l")
SYMMEM_STORE(add_relaxed, "red.relaxed.sys.global.add.u32", std::uint32_t, "r")
SYMMEM_STORE(add_relaxed, "red.relaxed.sys.global.add.u64", std::uint64_t, "l")
SYMMEM_STORE(add_release, "red.release.sys.global.add.u32", std::uint32_t, "r")
SYMMEM_STORE(add_release, "red.release.sys.global.add.u64", std::uint64_t, "l")

/// A release fence for the threads of this GPU alone.
__device__ inline void release_to_device() { __threadfence(); }

/// Gives acquire order to this thread's earlier load of `flag`. The fence only invalidates L1.
__device__ inline void acquire([[maybe_unused]] const std::uint64_t* flag) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.acquire.sys;" ::: "memory");
#else
  load_acquire(flag);
#endif
}

// Multicast addresses.

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
inline constexpr bool kHasMultimem = false;
#else
inline constexpr bool kHasMultimem = true;
#endif

#define SYMMEM_MULTIMEM_SCALAR(suffix, Type, output, input)                                 \
  SYMMEM_LOAD(multimem_load_sum, "multimem.ld_reduce.relaxed.sys.global.add." suffix, Type, \
              output)                                                                       \
  SYMMEM_STORE(multimem_store, "multimem.st.relaxed.sys.global." suffix, Type, input)       \
  SYMMEM_STORE(multimem_add, "multimem.red.relaxed.sys.global.add." suffix, Type, input)

SYMMEM_MULTIMEM_SCALAR("u32", std::uint32_t, "=r", "r")
SYMMEM_MULTIMEM_SCALAR("s32", std::int32_t, "=r", "r")
SYMMEM_MULTIMEM_SCALAR("u64", std::uint64_t, "=l", "l")
SYMMEM_MULTIMEM_SCALAR("f32", float, "=f", "f")
SYMMEM_MULTIMEM_SCALAR("f64", double, "=d", "d")

#define SYMMEM_LOAD_VECTOR(name, instruction)                                 \
  __device__ inline uint4 name(const void* address) {                         \
    uint4 value{};                                                            \
    asm volatile(instruction " {%0, %1, %2, %3}, [%4];"                       \
                 : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w) \
                 : "l"(address)                                               \
                 : "memory");                                                 \
    return value;                                                             \
  }

#define SYMMEM_STORE_VECTOR(name, instruction)                                        \
  __device__ inline void name(void* address, uint4 value) {                           \
    asm volatile(instruction " [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(value.x), \
                 "r"(value.y), "r"(value.z), "r"(value.w)                             \
                 : "memory");                                                         \
  }

SYMMEM_LOAD_VECTOR(multimem_load_sum_f32, "multimem.ld_reduce.relaxed.sys.global.add.v4.f32")
SYMMEM_LOAD_VECTOR(multimem_load_sum_f16,
                   "multimem.ld_reduce.relaxed.sys.global.add.acc::f32.v4.f16x2")
SYMMEM_LOAD_VECTOR(multimem_load_sum_bf16,
                   "multimem.ld_reduce.relaxed.sys.global.add.acc::f32.v4.bf16x2")
SYMMEM_STORE_VECTOR(multimem_store_vector, "multimem.st.relaxed.sys.global.v4.f32")
SYMMEM_STORE_VECTOR(multimem_add_f32, "multimem.red.relaxed.sys.global.add.v4.f32")
SYMMEM_STORE_VECTOR(multimem_add_f16, "multimem.red.relaxed.sys.global.add.v4.f16x2")
SYMMEM_STORE_VECTOR(multimem_add_bf16, "multimem.red.relaxed.sys.global.add.v4.bf16x2")

#undef SYMMEM_LOAD
#undef SYMMEM_LOAD_VECTOR
#undef SYMMEM_MULTIMEM_SCALAR
#undef SYMMEM_STORE
#undef SYMMEM_STORE_VECTOR

// NOLINTEND(bugprone-macro-parentheses, readability-non-const-parameter)

}  // namespace symmem::detail::isa
