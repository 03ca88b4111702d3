// Integer helpers that host and device code share.
#pragma once

#include <cstddef>

#include <symmem/attributes.hpp>

namespace symmem {

inline constexpr std::size_t kKiB = std::size_t{1} << 10;
inline constexpr std::size_t kMiB = std::size_t{1} << 20;

template <class T>
SYMMEM_HOST_DEVICE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
SYMMEM_HOST_DEVICE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

SYMMEM_HOST_DEVICE constexpr std::size_t divide_up(std::size_t value, std::size_t divisor) {
  return (value + divisor - 1) / divisor;
}

SYMMEM_HOST_DEVICE constexpr std::size_t round_up(std::size_t value, std::size_t multiple) {
  return divide_up(value, multiple) * multiple;
}

SYMMEM_HOST_DEVICE constexpr std::size_t round_down(std::size_t value, std::size_t multiple) {
  return value / multiple * multiple;
}

}  // namespace symmem
