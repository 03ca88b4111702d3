// The all-gather through the switch. <symmem/device/multicast.cuh> has its protocol.
#pragma once

#include <symmem/device/multicast.cuh>

namespace symmem::exchange {

/// Each rank stores its piece once, and the switch copies it to all.
template <class Switch>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    gather_multicast(const __grid_constant__ device::Multicast<Switch> parameter) {
  const auto& p = device::grid_constant(parameter);
  device::run_collective(p.group, [&](const device::Session& session) {
    return device::run_multicast<void, device::Receivers::all>(p, session);
  });
}

}  // namespace symmem::exchange
