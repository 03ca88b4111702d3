#pragma once

#include <memory>

#include "backend/gpu/context.hpp"
#include "base/settings.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

/// What the ranks' GPUs allow. It is the same on every rank.
struct SmBudget {
  Grid largest;  // Resident on every rank at once, with room for a second such kernel.

  /// While this is held, later groups on the GPU take no more SMs for each rank than this group
  /// does. That matters after a split, whose groups run side by side although each counts only its
  /// own ranks.
  std::shared_ptr<void> sm_limit;
};

/// Collective.
SmBudget agree_on_sm_budget(Context& context, bootstrap::Team& team, const Settings& settings);

}  // namespace symmem::gpu
