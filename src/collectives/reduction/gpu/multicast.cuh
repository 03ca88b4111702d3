// The reductions in which the switch adds. <symmem/device/multicast.cuh> has their protocol.
#pragma once

#include <symmem/device/multicast.cuh>

namespace symmem::reduction {

/// With `Receivers::all`, a two-shot all-reduce. With `own`, a reduce-scatter, or a one-shot
/// all-reduce if every piece is the whole message.
template <class T, device::Receivers kReceivers, class Switch>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    reduce_multicast(const __grid_constant__ device::Multicast<Switch> parameter) {
  const auto& p = device::grid_constant(parameter);
  device::run_collective(p.group, [&](const device::Session& session) {
    return device::run_multicast<T, kReceivers>(p, session);
  });
}

}  // namespace symmem::reduction
