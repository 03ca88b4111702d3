// Set-up's waits. Each ends at a fault, at the loss of an awaited rank, or at the deadline.
#pragma once

#include <functional>
#include <string_view>

#include "bootstrap/shared_health.hpp"

namespace symmem::bootstrap {

/// The ranks that a wait still needs.
using Missing = std::function<RankSet()>;

/// Returns once no rank is missing, or else fails the group and throws its fault. `pause` runs
/// between two polls, and must take no longer than a tick.
void await(SharedHealth& health, std::string_view what, const Missing& missing,
           const std::function<void()>& pause);

/// Sleeps on the set-up doorbell for up to a tick, unless no rank is missing.
void sleep_while_missing(SharedHealth& health, const Missing& missing);

/// The fault of a wait that needs `rank`, which is gone.
Fault lost(const Health& health, std::string_view what, int rank);

}  // namespace symmem::bootstrap
