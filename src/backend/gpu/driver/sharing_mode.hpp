#pragma once

#include <cstddef>
#include <vector>

#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/shareable_handle.hpp"
#include "base/settings.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

/// Where a rank runs.
struct RankLocation {
  os::Token process;
  CUuuid gpu;

  [[nodiscard]] bool shares_gpu_with(const RankLocation& other) const;
};

/// How a group shares memory. All ranks derive the same mode from their gathered capabilities.
struct SharingMode {
  std::vector<RankLocation> locations;
  bool spans_machines = false;
  Path path = Path::descriptor;  // For the memory that the group allocates.
  bool multicast = false;
  std::size_t granularity = 1;            // A multiple of every rank's VMM granularity.
  std::size_t multicast_granularity = 1;  // A multiple of the NVSwitch's as well.

  [[nodiscard]] bool has_one_gpu() const;
};

/// Collective.
SharingMode agree_on_sharing_mode(Gpu& gpu, bootstrap::Team& team, const Settings& settings);

}  // namespace symmem::gpu
