// The loops behind `device::reduce`. Not public.
#pragma once

#include <cstddef>
#include <type_traits>

#include <symmem/device/accumulator.cuh>
#include <symmem/device/arch/ptx.cuh>
#include <symmem/device/copy.cuh>

namespace symmem::detail {

/// The rounded sum of two vectors of floats. For 16-bit floats one instruction gives the same bits
/// as adding in fp32 and rounding, because fp32 has more than twice their precision.
template <class T>
__device__ device::Vector add_two(device::Vector a, device::Vector b) {
  if constexpr (kDataTypeOf<T> == DataType::float16 || kDataTypeOf<T> == DataType::bfloat16) {
    constexpr auto kAdd = kDataTypeOf<T> == DataType::float16 ? ptx::add_f16x2 : ptx::add_bf16x2;
    return {kAdd(a.x, b.x), kAdd(a.y, b.y), kAdd(a.z, b.z), kAdd(a.w, b.w)};
  } else {
    device::Accumulator<T> sum(a);
    sum.add(b);
    return sum.result();
  }
}

template <class T, int kCount>
__device__ device::Vector add_all(const device::Vector (&vectors)[kCount]) {
  if constexpr (kCount == 1) {
    return vectors[0];
  } else if constexpr (kCount == 2) {
    return add_two<T>(vectors[0], vectors[1]);
  } else {
    device::Accumulator<T> sum(vectors[0]);
#pragma unroll
    for (int index = 1; index < kCount; ++index) sum.add(vectors[index]);
    return sum.result();
  }
}

/// Folds `load(0)` to `load(count - 1)`, with `kWidth` of them in flight.
template <class T, int kWidth, class Load>
__device__ __forceinline__ auto fold_sources(int count, ReduceOp op, Load load) {
  using Unit = decltype(load(0));
  device::Accumulator<T, Unit> accumulator(Unit{}, op);
#pragma unroll 1
  for (int first = 0; first < count; first += kWidth) {
    Unit units[kWidth]{};
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      if (first + lane < count) units[lane] = load(first + lane);
    }
    if (first == 0) accumulator = device::Accumulator<T, Unit>(units[0], op);
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      if (first + lane != 0 && first + lane < count) accumulator.add(units[lane]);
    }
  }
  return accumulator.result();
}

/// Reduces units `first` to `end` of any number of sources. The last threads go first, because the
/// first have the most to do in `sum_chunks`.
template <class T, class Unit, int kWidth, class To, class From>
__device__ __forceinline__ void reduce_units(device::Threads threads, const To& to,
                                             const From& from, std::size_t first, std::size_t end,
                                             ReduceOp op) {
#pragma unroll 1
  for (std::size_t at = first + (threads.count - 1 - threads.index); at < end;
       at += threads.count) {
    const Unit result = fold_sources<T, kWidth>(
        from.count, op, [&](int source) { return as<Unit>(from[source])[at]; });
#pragma unroll 1
    for (int place = 0; place < to.count; ++place) as<Unit>(to[place])[at] = result;
  }
}

/// Sums exactly `kSources` sources, in whole chunks of `kDepth` vectors a lane, with no test in the
/// loop. Returns the vectors done.
template <class T, int kSources, int kDepth, class To, class From>
__device__ __forceinline__ std::size_t sum_chunks(device::Threads threads, const To& to,
                                                  const From& from, std::size_t vectors) {
  using device::Vector;
  constexpr unsigned kChunk = kDepth * kStride;
  const std::size_t end = vectors / kChunk * kChunk;
  as_whole_warps(threads, [&](unsigned index, unsigned count) {
#pragma unroll 1
    for (std::size_t at = index / kStride * kChunk + index % kStride; at < end;
         at += kDepth * count) {
      Vector inputs[kDepth][kSources];
#pragma unroll
      for (int source = 0; source < kSources; ++source) {
        const Vector* input = as<Vector>(from[source]) + at;
#pragma unroll
        for (unsigned step = 0; step < kDepth; ++step) inputs[step][source] = input[step * kStride];
      }
      Vector sums[kDepth];
#pragma unroll
      for (unsigned step = 0; step < kDepth; ++step) sums[step] = add_all<T>(inputs[step]);
#pragma unroll 1
      for (int place = 0; place < to.count; ++place) {
        Vector* output = as<Vector>(to[place]) + at;
#pragma unroll
        for (unsigned step = 0; step < kDepth; ++step) output[step * kStride] = sums[step];
      }
    }
  });
  return end;
}

/// `sum_chunks`, for the group sizes that have a loop of their own. Otherwise it does nothing.
template <class T, int kLoads, class To, class From>
__device__ __forceinline__ std::size_t sum_usual(device::Threads threads, const To& to,
                                                 const From& from, std::size_t vectors) {
  static_assert(kLoads % 8 == 0);
  if (from.count == 2) return sum_chunks<T, 2, kLoads / 2>(threads, to, from, vectors);
  if (from.count == 4) return sum_chunks<T, 4, kLoads / 4>(threads, to, from, vectors);
  if (from.count == 8) return sum_chunks<T, 8, kLoads / 8>(threads, to, from, vectors);
  return 0;
}

}  // namespace symmem::detail
