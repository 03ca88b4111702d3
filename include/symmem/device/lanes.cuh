// Elements as arithmetic sees them: floats narrower than 32 bits widened to fp32.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <symmem/data_type.hpp>
#include <symmem/device/vector.cuh>

namespace symmem::device {

/// How an element type widens, and rounds back: to nearest even, with fp8 saturating.
template <class T, DataType = kDataTypeOf<T>>
struct Format {
  using Stored = std::conditional_t<std::is_enum_v<T>, std::uint8_t, T>;
  using Wide = Stored;

  __device__ static Wide widen(Stored value) { return value; }
  __device__ static Stored narrow(Wide value) { return value; }
};

template <class T>
struct Format<T, DataType::float16> {
  using Stored = std::uint16_t;
  using Wide = float;

  __device__ static float widen(Stored bits) { return __half2float(__ushort_as_half(bits)); }
  __device__ static Stored narrow(float value) { return __half_as_ushort(__float2half_rn(value)); }
  __device__ static __half2_raw narrow(float low, float high) {
    return __floats2half2_rn(low, high);
  }
};

template <class T>
struct Format<T, DataType::bfloat16> {
  using Stored = std::uint16_t;
  using Wide = float;

  __device__ static float widen(Stored bits) { return __uint_as_float(unsigned{bits} << 16); }
  __device__ static Stored narrow(float value) {
    return __bfloat16_as_ushort(__float2bfloat16_rn(value));
  }
  __device__ static __nv_bfloat162_raw narrow(float low, float high) {
    return __floats2bfloat162_rn(low, high);
  }
};

template <__nv_fp8_interpretation_t kKind>
struct Float8Format {
  using Stored = std::uint8_t;
  using Wide = float;

  __device__ static float widen(Stored bits) {
    return __half2float(__nv_cvt_fp8_to_halfraw(bits, kKind));
  }
  __device__ static float2 widen_pair(std::uint16_t bits) {
    return __half22float2(__nv_cvt_fp8x2_to_halfraw2(bits, kKind));
  }
  __device__ static Stored narrow(float value) {
    return __nv_cvt_float_to_fp8(value, __NV_SATFINITE, kKind);
  }
  __device__ static std::uint16_t narrow(float low, float high) {
    return __nv_cvt_float2_to_fp8x2({low, high}, __NV_SATFINITE, kKind);
  }
};

template <class T>
struct Format<T, DataType::float8_e4m3> : Float8Format<__NV_E4M3> {};

template <class T>
struct Format<T, DataType::float8_e5m2> : Float8Format<__NV_E5M2> {};

// NOLINTBEGIN(bugprone-sizeof-expression): the two may be one type, for a single lane.
template <class T, class Bits>
inline constexpr int kLanesIn = sizeof(Bits) / sizeof(T);
// NOLINTEND(bugprone-sizeof-expression)

/// The elements of type `T` in `bits`, widened.
template <class T, class Bits>
__device__ auto unpack(Bits bits) {
  constexpr int kCount = kLanesIn<T, Bits>;
  Array<typename Format<T>::Wide, kCount> lanes;
  if constexpr (kDataTypeOf<T> == DataType::bfloat16 && kCount % 2 == 0) {
    // One instruction a lane.
    const auto pairs = bit_cast<Array<unsigned, kCount / 2>>(bits);
#pragma unroll
    for (int pair = 0; pair < kCount / 2; ++pair) {
      lanes[2 * pair] = __uint_as_float(pairs[pair] << 16);
      lanes[2 * pair + 1] = __uint_as_float(pairs[pair] & 0xFFFF'0000U);
    }
  } else if constexpr (sizeof(T) == 1 && sizeof(lanes[0]) > 1 && kCount % 2 == 0) {
    const auto pairs = bit_cast<Array<std::uint16_t, kCount / 2>>(bits);
#pragma unroll
    for (int pair = 0; pair < kCount / 2; ++pair) {
      const float2 both = Format<T>::widen_pair(pairs[pair]);
      lanes[2 * pair] = both.x;
      lanes[2 * pair + 1] = both.y;
    }
  } else {
    const auto stored = bit_cast<Array<typename Format<T>::Stored, kCount>>(bits);
#pragma unroll
    for (int lane = 0; lane < kCount; ++lane) lanes[lane] = Format<T>::widen(stored[lane]);
  }
  return lanes;
}

/// The lanes as elements of type `T`, each rounded once.
template <class T, class Bits, class Wide, int kCount>
__device__ Bits pack(const Array<Wide, kCount>& lanes) {
  if constexpr (sizeof(Wide) > sizeof(T) && kCount % 2 == 0) {  // One instruction rounds two.
    Array<decltype(Format<T>::narrow(0.0F, 0.0F)), kCount / 2> pairs;
#pragma unroll
    for (int pair = 0; pair < kCount / 2; ++pair) {
      pairs[pair] = Format<T>::narrow(lanes[2 * pair], lanes[2 * pair + 1]);
    }
    return bit_cast<Bits>(pairs);
  } else {
    Array<typename Format<T>::Stored, kCount> stored;
#pragma unroll
    for (int lane = 0; lane < kCount; ++lane) stored[lane] = Format<T>::narrow(lanes[lane]);
    return bit_cast<Bits>(stored);
  }
}

}  // namespace symmem::device
