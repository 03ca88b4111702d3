// The sizes at which a group changes protocol. They depend only on what all its ranks share.
#pragma once

#include <cstddef>
#include <string>

#include <symmem/arithmetic.hpp>
#include <symmem/tuning.hpp>

#include "base/settings.hpp"

namespace symmem::plan {

using symmem::Thresholds;
using symmem::Topology;

/// The longest share that a GPU's reduce-scatter, gathers and scatters send in packets. They have
/// half the packets of a two-shot, and so go twice as far.
constexpr std::size_t longest_share(const Thresholds& thresholds, int ranks) {
  return 2 * smaller(thresholds.sliced_packets, kUnlimited / 4) / static_cast<std::size_t>(ranks);
}

/// Each is the limit that a variable sets, or else the tuning table's, or else the built-in one.
Thresholds thresholds_for(Topology topology, int ranks, const Settings& settings);

/// Where those come from, as people read it.
std::string source_of_thresholds(Topology topology, int ranks, const Settings& settings);

}  // namespace symmem::plan
