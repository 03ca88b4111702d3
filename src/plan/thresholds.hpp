// The sizes at which a group changes protocol. They depend only on what all its ranks share.
#pragma once

#include <array>
#include <cstddef>
#include <string>

#include <symmem/arithmetic.hpp>
#include <symmem/options.hpp>

#include "base/settings.hpp"
#include "plan/signature.hpp"

namespace symmem::plan {

using symmem::Topology;

struct Thresholds {
  /// The largest message for which `automatic` is one-shot.
  std::size_t one_shot;
  /// The same for the fused norm.
  std::size_t one_shot_norm;
  /// The most that a one-shot sends to each peer together with its flags, in bytes. Above it,
  /// ranks first exchange headers, and use symmetric memory in place.
  std::size_t one_shot_packets;
  /// The same for a two-shot, as the size of the whole message.
  std::size_t sliced_packets;

  /// The longest share that a GPU's reduce-scatter, gathers and scatters send in packets. They have
  /// half the packets of a two-shot, and so go twice as far.
  [[nodiscard]] constexpr std::size_t longest_share(int ranks) const {
    return 2 * smaller(sliced_packets, kUnlimited / 4) / static_cast<std::size_t>(ranks);
  }

  [[nodiscard]] constexpr Algorithm choose(Operation operation, std::size_t bytes) const {
    const std::size_t limit =
        operation == Operation::all_reduce_rms_norm ? one_shot_norm : one_shot;
    return bytes <= limit ? Algorithm::one_shot : Algorithm::two_shot;
  }

  /// In the order of `kThresholdNames`.
  [[nodiscard]] constexpr std::array<std::size_t, kThresholdNames.size()> values() const {
    return {one_shot, one_shot_norm, one_shot_packets, sliced_packets};
  }

  friend bool operator==(const Thresholds&, const Thresholds&) = default;
};

/// Each is the limit that a variable sets, or else the tuning table's, or else the built-in one.
Thresholds thresholds_for(Topology topology, int ranks, const Settings& settings);

/// Where those come from, as people read it.
std::string source_of_thresholds(Topology topology, int ranks, const Settings& settings);

/// `one-shot 2 KiB, one-shot-norm unlimited, ...`.
std::string to_string(const Thresholds& thresholds);

}  // namespace symmem::plan
