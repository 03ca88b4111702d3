// The NVSwitch collectives. The signature covers the buffer and the offset, so once the headers
// agree, one multicast address stands for every rank's operand. One barrier ends each call.
//
// `Switch` offers `load_sum<T>(offset)` and `store(offset, vector)` on that operand, and
// `fence()`. Tests supply one that loops over the peers.
#pragma once

#include <cstddef>

#include "backend/gpu/bulk.cuh"
#include "backend/gpu/launcher.hpp"
#include "backend/gpu/unaligned.cuh"

namespace symmem::gpu {

template <class Switch>
struct Multicast {
  GroupHandle group;
  Switch fabric;
  Range range;       // This rank's work, within the multicast operand.
  std::byte* local;  // The other operand, if there is one.
};

/// Runs `store(offset, load(offset))` over the range's vectors, between the headers and the
/// barrier.
template <class Switch, class Load, class Store>
__device__ __forceinline__ bool run_multicast_block(const Multicast<Switch>& p, const Session& call,
                                                    bool writes_to_all, Load load, Store store) {
  BlockBarrier barrier = block_barrier(p.group, call.block());
  call.announce();
  if (!device::Block::all(call.check_signature())) return false;

  constexpr unsigned kDepth = 4;
  const device::Threads threads = interleaved_grid(call.block());
  const std::size_t stride = threads.count * sizeof(device::Vector);
  p.fabric.fence();  // Earlier kernels used the ordinary addresses.
#pragma unroll 1
  for (std::size_t at = threads.index * sizeof(device::Vector); at < p.range.bytes;
       at += kDepth * stride) {
    device::Vector vectors[kDepth]{};
#pragma unroll
    for (unsigned step = 0; step < kDepth; ++step) {
      if (at + step * stride < p.range.bytes) vectors[step] = load(at + step * stride);
    }
#pragma unroll
    for (unsigned step = 0; step < kDepth; ++step) {
      if (at + step * stride < p.range.bytes) store(at + step * stride, vectors[step]);
    }
  }
  p.fabric.fence();  // So will later ones.
  return writes_to_all ? publish_results(p.group, barrier) : release_operands(p.group, barrier);
}

template <class Switch, class Load, class Store>
__device__ __forceinline__ void run_multicast(const Multicast<Switch>& p, bool writes_to_all,
                                              Load load, Store store) {
  run_collective(p.group, [&](const Session& call) {
    return run_multicast_block(p, call, writes_to_all, load, store);
  });
}

/// Each rank sums its slice, and stores it to all.
template <class T, class Switch>
__global__ void __launch_bounds__(kMaxThreads, 1)
    multicast_all_reduce_in_place(const __grid_constant__ Multicast<Switch> p) {
  run_multicast(
      p, /*writes_to_all=*/true,
      [&](std::size_t at) { return p.fabric.template load_sum<T>(p.range.offset + at); },
      [&](std::size_t at, device::Vector sum) { p.fabric.store(p.range.offset + at, sum); });
}

/// Each rank sums everything, into its own output.
template <class T, class Switch>
__global__ void __launch_bounds__(kMaxThreads, 1)
    multicast_all_reduce_one_shot(const __grid_constant__ Multicast<Switch> p) {
  run_multicast(
      p, /*writes_to_all=*/false, [&](std::size_t at) { return p.fabric.template load_sum<T>(at); },
      [&](std::size_t at, device::Vector sum) { store_vector(p.local, p.range.bytes, at, sum); });
}

template <class Switch>
__global__ void __launch_bounds__(kMaxThreads, 1)
    multicast_all_gather(const __grid_constant__ Multicast<Switch> p) {
  run_multicast(
      p, /*writes_to_all=*/true,
      [&](std::size_t at) { return load_vector(p.local, p.range.bytes, at); },
      [&](std::size_t at, device::Vector piece) { p.fabric.store(p.range.offset + at, piece); });
}

}  // namespace symmem::gpu
