#pragma once

#include <concepts>
#include <type_traits>

#include <symmem/device/divisor.hpp>
#include <symmem/device/lanes.cuh>
#include <symmem/device/vector.cuh>
#include <symmem/options.hpp>

namespace symmem::detail {

template <std::floating_point T>
__device__ T plus(T a, T b) {
  return isa::add(a, b);
}

template <std::floating_point T>
__device__ T times(T a, T b) {
  return isa::multiply(a, b);
}

/// Integers wrap, so their arithmetic is unsigned.
template <std::integral T>
using Wrapping = std::make_unsigned_t<decltype(+T{})>;

template <std::integral T>
__device__ T plus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <std::integral T>
__device__ T times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

/// The hardware orders -0 below +0, but for doubles would drop a NaN.
template <class T>
__device__ T extreme(bool least, T a, T b) {
  if constexpr (std::is_same_v<T, float>) {
    return least ? isa::min_or_nan(a, b) : isa::max_or_nan(a, b);
  } else {
    if constexpr (std::is_same_v<T, double>) {
      if (isnan(a) || isnan(b)) return plus(a, b);
    }
    return static_cast<T>(least ? min(a, b) : max(a, b));
  }
}

/// Few groups need this, so it is kept out of the others' way.
template <class T, int kCount>
__device__ __noinline__ device::Array<T, kCount> divide_exactly(device::Array<T, kCount> lanes,
                                                                device::Divisor divisor) {
#pragma unroll
  for (T& lane : lanes.values) {
    if constexpr (std::is_same_v<T, float>) {
      lane = divisor.divide(lane);
    } else {
      lane = isa::divide(lane, divisor.ranks());
    }
  }
  return lanes;
}

template <class T, int kCount>
__device__ void divide(device::Array<T, kCount>& lanes, const device::Divisor& divisor) {
  if constexpr (std::is_integral_v<T>) {
#pragma unroll
    for (T& lane : lanes.values) lane = divisor.divide(lane);
  } else if (divisor.is_power_of_two()) {
#pragma unroll
    for (T& lane : lanes.values) lane = times(lane, T{divisor.inverse()});
  } else {
    lanes = divide_exactly(lanes, divisor);
  }
}

}  // namespace symmem::detail

namespace symmem::device {

/// Folds the elements of type `T` in a series of `Bits`, lane by lane, exactly as the collectives
/// do. Start from rank 0's value and add the others in order to get the same bits as they.
template <Element T, class Bits = Vector>
class Accumulator {
 public:
  __device__ explicit Accumulator(Bits first, ReduceOp op = ReduceOp::sum)
      : lanes_(unpack<T>(first)), op_(op) {}

  __device__ void add(Bits bits) {
    ++count_;
    const Lanes next = unpack<T>(bits);
    if (op_ == ReduceOp::sum || op_ == ReduceOp::avg) {
      combine(next, [](Wide a, Wide b) { return detail::plus(a, b); });
    } else if (op_ == ReduceOp::prod) {
      combine(next, [](Wide a, Wide b) { return detail::times(a, b); });
    } else if (op_ == ReduceOp::min || op_ == ReduceOp::max) {
      combine(next, [&](Wide a, Wide b) { return detail::extreme(op_ == ReduceOp::min, a, b); });
    } else if constexpr (std::is_integral_v<Wide>) {
      combine(next, [&](Wide a, Wide b) {
        const auto either = op_ == ReduceOp::bit_or ? a | b : a ^ b;
        return static_cast<Wide>(op_ == ReduceOp::bit_and ? a & b : either);
      });
    }
  }

  /// Rounds, once.
  [[nodiscard]] __device__ Bits result() const { return result(count_); }

  /// The same, where the values stand for `ranks` in all, which is what `avg` divides by.
  [[nodiscard]] __device__ Bits result(const Divisor& ranks) const {
    Lanes lanes = lanes_;
    if (op_ == ReduceOp::avg) detail::divide(lanes, ranks);
    return pack<T, Bits>(lanes);
  }

 private:
  static constexpr int kLanes = kLanesIn<T, Bits>;
  using Wide = Format<T>::Wide;
  using Lanes = Array<Wide, kLanes>;

  template <class Function>
  __device__ void combine(const Lanes& next, Function function) {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) lanes_[lane] = function(lanes_[lane], next[lane]);
  }

  Lanes lanes_;
  ReduceOp op_;
  int count_ = 1;
};

}  // namespace symmem::device
