#pragma once

#include "backend/gpu/bounds.cuh"
#include "plan/exchange.hpp"

namespace symmem::gpu {

/// A `plan::Exchange` as a kernel parameter.
struct DeviceExchange {
  plan::Exchange plan;
  Bounds bounds;

  DeviceExchange(const plan::Exchange& exchange, int ranks)
      : plan(exchange), bounds(exchange.places, ranks) {}

  [[nodiscard]] __device__ Range destination(int sender, int receiver) const {
    if (!plan.senders.contains(sender) || !plan.receivers.contains(receiver)) return {};
    return bounds(plan.places, sender);
  }

  [[nodiscard]] __device__ Range source(int sender, int receiver) const {
    return {receiver * plan.input_stride, destination(sender, receiver).bytes};
  }
};

}  // namespace symmem::gpu
