// What one rank has done in a group, and whom it has waited for. `Group::statistics` returns it.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace symmem {

/// The finished calls of one collective that ran on one kernel. Messages and signals are listed as
/// collectives too.
struct CallStatistics {
  std::string collective;  ///< The method's name, or the one that a user's collective was given.
  std::string kernel;      ///< Empty for a call that has no choice of kernels.
  std::uint64_t calls = 0;

  /// Of the larger operand; in `gather` and `scatter`, of one rank's piece. `send_recv` counts all
  /// its messages, `all_to_all_uneven` its input, and a router this rank's tokens.
  std::uint64_t bytes = 0;

  /// Waits included. On a GPU it is the kernel's time, and not the host's.
  std::chrono::duration<double> time = {};
};

/// Totals since the group was made. Subtract two of them to measure what came between.
struct Statistics {
  std::vector<CallStatistics> collectives;  ///< Sorted by collective, and then by kernel.

  /// By rank: how long this rank's calls have waited for that one. Time in which several ranks were
  /// missing counts for each. The first few microseconds of a wait are left out, and so is set-up.
  std::vector<std::chrono::duration<double>> waited_for;
};

}  // namespace symmem
