// The all-reduces in which the switch adds.
#pragma once

#include <cstddef>

#include <symmem/device/multicast.cuh>
#include <symmem/device/unaligned.cuh>

namespace symmem::reduction {

/// Each rank sums its slice, and stores it to all.
template <class T, class Switch>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    multicast_in_place(const __grid_constant__ device::Multicast<Switch> p) {
  run_multicast(
      p, /*writes_to_all=*/true,
      [&](std::size_t at) { return p.fabric.template load_sum<T>(p.range.offset + at); },
      [&](std::size_t at, device::Vector sum) { p.fabric.store(p.range.offset + at, sum); });
}

/// Each rank sums everything, into its own output.
template <class T, class Switch>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    multicast_one_shot(const __grid_constant__ device::Multicast<Switch> p) {
  run_multicast(
      p, /*writes_to_all=*/false, [&](std::size_t at) { return p.fabric.template load_sum<T>(at); },
      [&](std::size_t at, device::Vector sum) {
        device::store_vector(p.local, p.range.bytes, at, sum);
      });
}

}  // namespace symmem::reduction
