// Finds out what joins a group's GPUs, proves it, and so decides where their shared memory lies.
#pragma once

#include <memory>

#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/topology.hpp"
#include "backend/window.hpp"
#include "base/settings.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

struct Links {
  TopologyChoice choice;
  bool fell_back;  // To host memory, because a link failed its proof.
  std::unique_ptr<backend::Mapper> mapper;
};

/// Collective.
Links open_links(Gpu& gpu, bootstrap::Team& team, const Settings& settings);

}  // namespace symmem::gpu
