// Arithmetic on NVIDIA's GPUs. Not public.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>

namespace symmem::detail::isa {

// These intrinsics are never contracted to FMA.
__device__ inline float add(float a, float b) { return __fadd_rn(a, b); }
__device__ inline double add(double a, double b) { return __dadd_rn(a, b); }
__device__ inline float multiply(float a, float b) { return __fmul_rn(a, b); }
__device__ inline double multiply(double a, double b) { return __dmul_rn(a, b); }
__device__ inline double divide(double a, double b) { return __ddiv_rn(a, b); }

// `add_pairs` takes two floats in a word. CUDA's pair types would split it between two registers.

struct F16 {
  __device__ static float widen(std::uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
  __device__ static std::uint16_t narrow(float value) {
    return __half_as_ushort(__float2half_rn(value));
  }
  __device__ static __half2_raw narrow(float low, float high) {
    return __floats2half2_rn(low, high);
  }
  __device__ static unsigned add_pairs(unsigned a, unsigned b) {
    unsigned sum = 0;
    asm("add.rn.f16x2 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
    return sum;
  }
};

#ifndef SYMMEM_PORTABLE  // The rest are shortcuts, which portable_arithmetic.hpp does without.

struct BF16 {
  __device__ static float widen(std::uint16_t bits) {
    return __uint_as_float(unsigned{bits} << 16);
  }
  __device__ static std::uint16_t narrow(float value) {
    return __bfloat16_as_ushort(__float2bfloat16_rn(value));
  }
  __device__ static __nv_bfloat162_raw narrow(float low, float high) {
    return __floats2bfloat162_rn(low, high);
  }
  __device__ static unsigned add_pairs(unsigned a, unsigned b) {
    constexpr unsigned kOnes = 0x3F80'3F80;  // sm_80 can only multiply and add.
    unsigned sum = 0;
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(kOnes), "r"(b));
    return sum;
  }
};

template <__nv_fp8_interpretation_t kKind>
struct Float8 {
  __device__ static float widen(std::uint8_t bits) {
    return __half2float(__nv_cvt_fp8_to_halfraw(bits, kKind));
  }
  __device__ static float2 widen_pair(std::uint16_t bits) {
    return __half22float2(__nv_cvt_fp8x2_to_halfraw2(bits, kKind));
  }
  __device__ static std::uint8_t narrow(float value) {
    return __nv_cvt_float_to_fp8(value, __NV_SATFINITE, kKind);
  }
  __device__ static std::uint16_t narrow(float low, float high) {
    return __nv_cvt_float2_to_fp8x2({low, high}, __NV_SATFINITE, kKind);
  }
};

using E4M3 = Float8<__NV_E4M3>;
using E5M2 = Float8<__NV_E5M2>;

// Unlike `min` and `max`, these keep a NaN.

__device__ inline float min_or_nan(float a, float b) {
  float least = 0;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(least) : "f"(a), "f"(b));
  return least;
}

__device__ inline float max_or_nan(float a, float b) {
  float greatest = 0;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(greatest) : "f"(a), "f"(b));
  return greatest;
}

// These are right to within two units in the last place.

__device__ inline float quick_divide(float a, float b) { return __fdividef(a, b); }
__device__ inline float quick_inverse_root(float value) { return rsqrtf(value); }

#endif

}  // namespace symmem::detail::isa
