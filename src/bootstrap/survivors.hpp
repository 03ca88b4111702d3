#pragma once

#include <string>

#include "bootstrap/shared_health.hpp"

namespace symmem::bootstrap {

struct Survivors {
  RankSet ranks;
  std::string address;  // Where the survivors form their new group.
};

/// Decides which ranks go on after a fault. There is no leader, since any rank may die: each rank
/// that has waited long enough proposes the ranks that it saw arrive, and the first proposal wins.
/// Throws `aborted` on a rank that arrived too late to be included. A minority of the living ranks
/// proposes nothing: at its deadline it throws `timeout`, and may try again.
Survivors agree_on_survivors(SharedHealth& health);

}  // namespace symmem::bootstrap
