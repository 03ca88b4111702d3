// What the driver says joins a group's GPUs.
#pragma once

#include <string>

#include <symmem/tuning.hpp>

#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/sharing_mode.hpp"
#include "base/settings.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

/// The same on all ranks.
struct TopologyChoice {
  Topology topology;
  std::string reason;
};

/// Collective. The weakest pair of ranks decides. A GPU that a rank cannot see counts as
/// accessible, so the links still need their proof.
TopologyChoice agree_on_topology(Gpu& gpu, bootstrap::Team& team, const SharingMode& mode,
                                 const Settings& settings);

}  // namespace symmem::gpu
