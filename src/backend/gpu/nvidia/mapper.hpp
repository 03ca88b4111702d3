#pragma once

#include <memory>

#include "backend/gpu/nvidia/gpu.hpp"
#include "backend/window.hpp"
#include "base/settings.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

/// Collective.
std::unique_ptr<backend::Mapper> make_mapper(Gpu& gpu, bootstrap::Team& team,
                                             const Settings& settings);

}  // namespace symmem::gpu
