#pragma once

#include <memory>

#include "backend/engine.hpp"
#include "backend/gpu/context.hpp"
#include "backend/window.hpp"
#include "base/settings.hpp"
#include "bootstrap/health.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

/// Collective.
std::unique_ptr<backend::Engine> make_engine(Context& context, bootstrap::Team& team,
                                             bootstrap::Health& health, backend::Mapper& mapper,
                                             const Settings& settings);

}  // namespace symmem::gpu
