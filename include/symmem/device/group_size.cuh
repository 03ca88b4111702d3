// Lets one kernel body be unrolled for small groups, and loop for large ones.
#pragma once

#include <type_traits>

#include <symmem/attributes.hpp>
#include <symmem/device/vector.cuh>
#include <symmem/limits.hpp>

namespace symmem::device {

/// A number of ranks. With `kMost` of 1, 2, 4 or 8 it is more than half of that, and the ranks are
/// one batch whose indices are constants. With `kMaxGpuRanks` it is any, in several batches.
template <int kMost>
struct GroupSize {
  static constexpr bool kUnrolled = kMost <= 8;
  static constexpr int kBatch = kUnrolled ? kMost : arch::kRanksInFlight;
  static_assert(kMost % kBatch == 0);

  int count;

  [[nodiscard]] __device__ bool is_valid() const {
    return !kUnrolled || (count > kMost / 2 && count <= kMost);
  }

  [[nodiscard]] __device__ bool has(int index) const {
    return (kUnrolled && index <= kMost / 2) || index < count;
  }

  /// Calls `work(first index)` for each batch from `first` on.
  template <class Work>
  __device__ __forceinline__ void for_each_batch(Work work, int first = 0) const {
    if constexpr (kUnrolled) {
      if (first == 0) work(0);
    } else {
#pragma unroll 1
      for (; first < count; first += kBatch) work(first);
    }
  }

  /// `load(index)` for a batch, all in flight together. Past the end the values are zero.
  template <class Load>
  [[nodiscard]] __device__ __forceinline__ auto load_batch(int first, Load load) const {
    Array<decltype(load(0)), kBatch> batch{};
#pragma unroll
    for (int index = 0; index < kBatch; ++index) {
      if (has(first + index)) batch[index] = load(first + index);
    }
    return batch;
  }
};

/// The ranks' values, where they are one batch that is in registers already. What folds or stores
/// such values takes any `batches(first index)`.
template <class T, int kCount>
struct OneBatch {
  Array<T, kCount> values;

  __device__ Array<T, kCount> operator()(int /*first*/) const { return values; }
};

/// Returns `select(std::integral_constant<int, kMost>{})` for the `GroupSize` that suits `ranks`.
#ifdef __NVCC__
#pragma nv_exec_check_disable  // `select` need only run where it is called.
#endif
template <class Select>
SYMMEM_HOST_DEVICE decltype(auto) dispatch_group_size([[maybe_unused]] int ranks, Select select) {
  if constexpr (arch::kSpecializes) {
    if (ranks == 2) return select(std::integral_constant<int, 2>{});
    if (ranks > 2 && ranks <= 4) return select(std::integral_constant<int, 4>{});
    if (ranks > 4 && ranks <= 8) return select(std::integral_constant<int, 8>{});
  }
  return select(std::integral_constant<int, kMaxGpuRanks>{});
}

}  // namespace symmem::device
