#pragma once

#include <memory>

#include "backend/gpu/context.hpp"
#include "base/settings.hpp"
#include "bootstrap/team.hpp"
#include "plan/thresholds.hpp"

namespace symmem::gpu {

/// What the ranks' GPUs allow. It is the same on every rank.
struct SmBudget {
  plan::Topology topology;
  Grid largest;  // Resident on every rank at once, with room for a second such kernel.

  /// While it is held, later groups on this GPU take no more SMs a rank than this one. The parts of
  /// a split run side by side, though each sees only its own ranks.
  std::shared_ptr<void> sm_limit;
};

/// Collective.
SmBudget agree_on_sm_budget(Context& context, bootstrap::Team& team, const Settings& settings);

}  // namespace symmem::gpu
