// Calls whose results are known, at least one for each protocol.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "bootstrap/team.hpp"
#include "runtime/self_test/trial.hpp"

namespace symmem::self_test {

struct KnownAnswer {
  std::string name;
  bool symmetric;  // Where its operands lie.
  /// Collective. It looks at results only after its last call, so a wrong one strands no peer.
  std::function<void(Trial&)> run;
};

/// For every kernel of the group's but multicast, which is checked as it is mapped.
std::vector<KnownAnswer> known_answers(const Group& group);

/// Collective. Runs each as a phase of `team`, which has the same ranks as the trial's group. So if
/// one is wrong on any rank, all throw.
void check(Trial& trial, bootstrap::Team& team, std::span<const KnownAnswer> answers);

}  // namespace symmem::self_test
