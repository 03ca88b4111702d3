// Keeps the kernel matrix small: sums of fp32, fp16 and bf16 get tuned kernels, and each type gets
// one more that takes its reduction at run time.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#include <symmem/device/reduce.cuh>

#include "backend/gpu/launcher.hpp"
#include <symmem/dispatch.hpp>

namespace symmem::gpu {

template <class T>
concept Tuned = detail::OneOf<T, float, Float16, BFloat16>;

/// `op` as a kernel's `Op`, which is `device::Sum` or `ReduceOp`.
template <class Op>
__device__ Op as_op(ReduceOp op) {
  if constexpr (std::is_same_v<Op, ReduceOp>) {
    return op;
  } else {
    return {};
  }
}

class ReductionKernels {
 public:
  /// `select(T{}, Op{})` gives a kernel that calls `await_stream`.
  template <class Select>
  ReductionKernels(const Launcher& launcher, Select select) {
    for (std::size_t type = 0; type < kTypes; ++type) {
      dispatch(static_cast<DataType>(type), [&]<class T>(std::type_identity<T>) {
        sums_.at(type) = others_.at(type) = launcher.load_dependent(select(T{}, ReduceOp{}));
        if constexpr (Tuned<T>)
          sums_.at(type) = launcher.load_dependent(select(T{}, device::Sum{}));
      });
    }
  }

  const Kernel& operator[](const plan::Reduction& reduction) const {
    return (reduction.op == ReduceOp::sum ? sums_
                                          : others_)[static_cast<std::size_t>(reduction.type)];
  }

 private:
  static constexpr std::size_t kTypes = static_cast<std::size_t>(DataType::uint64) + 1;

  std::array<Kernel, kTypes> sums_;
  std::array<Kernel, kTypes> others_;
};

/// A value for each of the tuned types.
template <class Value>
class ByFloat {
 public:
  /// `make(T{})` gives one.
  template <class Make>
  explicit ByFloat(Make make)
      : float32_(make(float{})), float16_(make(Float16{})), bfloat16_(make(BFloat16{})) {}

  const Value& operator[](DataType type) const {
    if (type == DataType::float32) return float32_;
    return type == DataType::float16 ? float16_ : bfloat16_;
  }

 private:
  Value float32_;
  Value float16_;
  Value bfloat16_;
};

/// Calls `select(std::integral_constant<int, N>{})` with the number of sources to poll at once.
template <class Op, class Select>
auto with_poll_width(int ranks, Select select) {
  if constexpr (std::is_same_v<Op, device::Sum>) {
    if (ranks > 4) return select(std::integral_constant<int, 8>{});
    if (ranks <= 2) return select(std::integral_constant<int, 2>{});
  }
  return select(std::integral_constant<int, 4>{});
}

}  // namespace symmem::gpu
