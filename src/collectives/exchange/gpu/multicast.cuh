#pragma once

#include <cstddef>

#include <symmem/device/multicast.cuh>
#include <symmem/device/unaligned.cuh>

namespace symmem::exchange {

/// Each rank stores its piece once, and the switch copies it to all.
template <class Switch>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    multicast_all_gather(const __grid_constant__ device::Multicast<Switch> p) {
  run_multicast(
      p, /*writes_to_all=*/true,
      [&](std::size_t at) { return device::load_vector(p.local, p.range.bytes, at); },
      [&](std::size_t at, device::Vector piece) { p.fabric.store(p.range.offset + at, piece); });
}

}  // namespace symmem::exchange
