#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include <symmem/symmem.hpp>

#include "base/concat.hpp"
#include "harness/errors.hpp"
#include "harness/ranks.hpp"

namespace symmem::test {

inline constexpr std::chrono::seconds kPatient{20};

/// Runs `body` with the ranks as threads, and again as processes.
void run_both_ways(int ranks, const Body& body);

inline void run_processes(int ranks, const Body& body) {
  run_ranks({.ranks = ranks, .as = As::processes}, body);
}

/// Collective. Checks that the group's memory and its all-reduce work.
void expect_working(Group& group);

/// Collective. Each member's index in the test, in the group's order.
std::vector<int> members(Group& group, const Rank& rank);

/// Collective. A group that does not log its fault.
inline Group quiet_group(Rank& rank, const GroupOptions& options = {}) {
  return rank.make_group(options, {{"SYMMEM_LOG", "off"}});
}

/// A name that no other job has.
std::string new_job();

/// Gives this process the variables of one of `job`'s ranks, and no other launcher's.
void launch_as(const std::string& job, int rank, int size);

/// Ends the rank's process with SIGKILL.
[[noreturn]] void die(Rank& rank);

/// What this process holds that a group could leak.
struct ResourceCounts {
  std::size_t descriptors = 0;
  std::size_t mappings = 0;  // Of symmem's memory files.
  std::size_t threads = 0;   // One for each rank of each group.
  std::size_t tickers = 0;

  static ResourceCounts count();

  /// Whether the process's counts return to these. A joined thread stays listed for a moment.
  [[nodiscard]] testing::AssertionResult restored() const;

  friend bool operator==(const ResourceCounts&, const ResourceCounts&) = default;
};

/// Whether `condition` comes to hold within `kPatient`.
bool eventually(const std::function<bool()>& condition);

}  // namespace symmem::test
