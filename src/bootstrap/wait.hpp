// Set-up's waits. Each ends at a fault, at the loss of an awaited rank, or at the deadline.
#pragma once

#include <functional>
#include <string_view>

#include "bootstrap/shared_health.hpp"

namespace symmem::bootstrap {

/// The ranks that a wait still needs.
using Missing = std::function<RankSet()>;

/// Returns once no rank is missing, or else fails the group and throws its fault.
/// `pause` passes the time between two looks, and takes no longer than a tick.
void await(SharedHealth& health, std::string_view what, const Missing& missing,
           const std::function<void()>& pause);

/// A pause for what is announced on the set-up doorbell.
void sleep_while_missing(SharedHealth& health, const Missing& missing);

/// The fault of a wait that needs `rank`, which is gone.
Fault lost(std::string_view what, int rank);

}  // namespace symmem::bootstrap
