#pragma once

#include <string>

#include "bootstrap/shared_health.hpp"

namespace symmem::bootstrap {

struct Survivors {
  RankSet ranks;
  std::string address;  // Where they meet.
};

/// Decides who goes on after a fault, with no leader to lose: each rank that has waited for the
/// others long enough proposes those that it saw come, and the first proposal stands for all.
/// Throws `aborted` on a rank that came too late to be in it. A minority of the living ranks
/// proposes nothing: at its deadline it throws `timeout`, and may try again.
Survivors agree_on_survivors(SharedHealth& health);

}  // namespace symmem::bootstrap
