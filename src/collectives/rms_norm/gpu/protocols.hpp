#pragma once

#include "backend/gpu/launcher.hpp"
#include "collectives/rms_norm/form.hpp"

namespace symmem::rms_norm {

using Protocol = gpu::Protocol<Norm>;

/// Calls with dynamic scales have kernels of their own, so that the others carry none of that code.
inline Protocol by_scaling(const Protocol& fixed, const Protocol& dynamic) {
  return [=](const backend::Collective& call, const Norm& norm) {
    (norm.scales.kind == Quantization::none ? fixed : dynamic)(call, norm);
  };
}

// Each loads its kernels, and returns what launches them.

Protocol load_ll(const gpu::Launcher& launcher);
Protocol load_bulk(const gpu::Launcher& launcher);

/// Empty if `staging`, its multicast address, is null. Such a group refuses those calls.
Protocol load_multicast(const gpu::Launcher& launcher, std::byte* staging);

}  // namespace symmem::rms_norm
