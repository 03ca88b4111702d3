#pragma once

#include <cstddef>
#include <functional>

#include "backend/gpu/launcher.hpp"
#include "collectives/experts/plan.hpp"

namespace symmem::experts::on_gpu {

/// What all of a router's kernels are launched with.
struct GpuRouter {
  gpu::Launcher launcher;  // Its scratch is the router's.
  std::byte* own_scratch;
  Geometry geometry;
  Map map;
  std::size_t packet_limit;  // The bytes that a rank may send each peer in packets.
};

template <class Plan>
using Protocol =
    std::function<void(const backend::Collective&, const RoutePlan&, const Plan&, Part)>;

/// Converts a dispatch's `tokens` to fp8, into slots that begin at `slots`.
using Quantizer =
    std::function<void(const backend::Collective&, const Dispatch&, int tokens, std::byte* slots)>;

// Each loads its kernels, and returns what launches them. A dispatch of no bytes only resolves.
Protocol<Dispatch> load_dispatch(const GpuRouter& router);
Protocol<Combine> load_combine(const GpuRouter& router);
Quantizer load_quantizer(const GpuRouter& router);

}  // namespace symmem::experts::on_gpu
