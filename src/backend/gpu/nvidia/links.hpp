// Finds out what joins a group's GPUs, and so where the memory that they share must lie.
#pragma once

#include <memory>

#include <symmem/tuning.hpp>

#include "backend/gpu/nvidia/gpu.hpp"
#include "backend/window.hpp"
#include "base/settings.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

struct Links {
  Topology topology;  // The same on all ranks.
  std::unique_ptr<backend::Mapper> mapper;
};

/// Collective.
Links open_links(Gpu& gpu, bootstrap::Team& team, const Settings& settings);

}  // namespace symmem::gpu
