// What only NVIDIA's GPUs have an instruction for. portable.cuh does without. Not public.
#pragma once

#include <cstdint>

namespace symmem::detail::isa {

struct Warp {
  __device__ static std::uint32_t ballot(bool value) { return __ballot_sync(~0U, value ? 1 : 0); }
  __device__ static bool all(bool value) { return __all_sync(~0U, value ? 1 : 0) != 0; }
  __device__ static std::uint32_t match(unsigned value) { return __match_any_sync(~0U, value); }

  template <class T>
  __device__ static T shuffle(T value, int source, unsigned width) {
    return __shfl_sync(~0U, value, source, static_cast<int>(width));
  }
  template <class T>
  __device__ static T shuffle_xor(T value, int distance) {
    return __shfl_xor_sync(~0U, value, distance);
  }
  template <class T>
  __device__ static T shuffle_up(T value, unsigned distance) {
    return __shfl_up_sync(~0U, value, distance);
  }
  template <class T>
  __device__ static T shuffle_down(T value, unsigned distance) {
    return __shfl_down_sync(~0U, value, distance);
  }

  __device__ static unsigned reduce_add(unsigned value) { return __reduce_add_sync(~0U, value); }
  __device__ static unsigned reduce_or(unsigned value) { return __reduce_or_sync(~0U, value); }
  __device__ static unsigned reduce_min(unsigned value) { return __reduce_min_sync(~0U, value); }
  __device__ static unsigned reduce_max(unsigned value) { return __reduce_max_sync(~0U, value); }
};

/// `__syncthreads_or` among `threads` of the block, at one of its other barriers.
template <int kBarrier>
__device__ bool barrier_or(bool value, unsigned threads) {
  unsigned result = 0;
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.or.pred p, %2, %3, p;"
      " selp.u32 %0, 1, 0, p; }"
      : "=r"(result)
      : "r"(value ? 1U : 0U), "n"(kBarrier), "r"(threads)
      : "memory");
  return result != 0;
}

// One 128-bit access is atomic. A vector of two 64-bit words would not be.

__device__ inline void store_relaxed(void* address, std::uint64_t low, std::uint64_t high) {
  asm volatile(
      "{ .reg .b128 both; mov.b128 both, {%1, %2}; st.relaxed.sys.global.b128 [%0], both; }" ::"l"(
          address),
      "l"(low), "l"(high)
      : "memory");
}

/// `volatile` means relaxed at system scope. Told `relaxed`, ptxas 13.0 may split a load of which
/// only some words are used, and so read a packet's data before its flag.
__device__ inline void load_relaxed(const void* address, std::uint64_t& low, std::uint64_t& high) {
  asm volatile("{ .reg .b128 both; ld.volatile.global.b128 both, [%2]; mov.b128 {%0, %1}, both; }"
               : "=l"(low), "=l"(high)
               : "l"(address)
               : "memory");
}

// Accesses under a predicate, which the compiler would turn into branches. A load that is not made
// gives 0. These are weak, but for the last.

// NOLINTBEGIN(bugprone-macro-parentheses, readability-non-const-parameter)
#define SYMMEM_PREDICATED(Access, Word, suffix, output, input)                               \
  __device__ inline Word load_if(bool wanted, const Access* address) {                       \
    Word value = 0;                                                                          \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global." suffix " %0, [%1]; }" \
                 : output(value)                                                             \
                 : "l"(address), "r"(static_cast<int>(wanted))                               \
                 : "memory");                                                                \
    return value;                                                                            \
  }                                                                                          \
  __device__ inline void store_if(bool wanted, Access* address, Word value) {                \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p st.global." suffix " [%0], %1; }" \
                 :                                                                           \
                 : "l"(address), input(value), "r"(static_cast<int>(wanted))                 \
                 : "memory");                                                                \
  }

SYMMEM_PREDICATED(std::uint8_t, std::uint32_t, "u8", "+r", "r")
SYMMEM_PREDICATED(std::uint16_t, std::uint32_t, "u16", "+r", "r")
SYMMEM_PREDICATED(std::uint32_t, std::uint32_t, "u32", "+r", "r")
SYMMEM_PREDICATED(std::uint64_t, std::uint64_t, "u64", "+l", "l")

#undef SYMMEM_PREDICATED
// NOLINTEND(bugprone-macro-parentheses, readability-non-const-parameter)

__device__ inline void store_relaxed_if(bool wanted, void* address, std::uint64_t low,
                                        std::uint64_t high) {
  asm volatile(
      "{ .reg .pred p; .reg .b128 both; setp.ne.b32 p, %3, 0; mov.b128 both, {%1, %2};"
      "  @p st.relaxed.sys.global.b128 [%0], both; }" ::"l"(address),
      "l"(low), "l"(high), "r"(static_cast<int>(wanted))
      : "memory");
}

}  // namespace symmem::detail::isa
