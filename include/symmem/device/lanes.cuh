// Elements as arithmetic sees them: floats narrower than 32 bits widened to fp32.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <symmem/data_type.hpp>
#include <symmem/device/arch/arithmetic.cuh>
#include <symmem/device/vector.cuh>

namespace symmem::device {

/// `a / b` and `1 / sqrt(value)`, to within two units in the last place.
using detail::isa::quick_divide;
using detail::isa::quick_inverse_root;

/// How an element type widens, and rounds back: to nearest even, with fp8 saturating.
template <class T, DataType = kDataTypeOf<T>>
struct Format {
  using Stored = std::conditional_t<std::is_enum_v<T>, std::uint8_t, T>;
  using Wide = Stored;

  __device__ static Wide widen(Stored value) { return value; }
  __device__ static Stored narrow(Wide value) { return value; }
};

template <class Bits, class Conversions>
struct NarrowFormat : Conversions {
  using Stored = Bits;
  using Wide = float;
};

template <class T>
struct Format<T, DataType::float16> : NarrowFormat<std::uint16_t, detail::isa::F16> {};

template <class T>
struct Format<T, DataType::bfloat16> : NarrowFormat<std::uint16_t, detail::isa::BF16> {};

template <class T>
struct Format<T, DataType::float8_e4m3> : NarrowFormat<std::uint8_t, detail::isa::E4M3> {};

template <class T>
struct Format<T, DataType::float8_e5m2> : NarrowFormat<std::uint8_t, detail::isa::E5M2> {};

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
  } else if constexpr (arch::kHasPairedFloats && sizeof(T) == 1 && sizeof(lanes[0]) > 1 &&
                       kCount % 2 == 0) {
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
  if constexpr (arch::kHasPairedFloats && sizeof(Wide) > sizeof(T) && kCount % 2 == 0) {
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
