// Which rank a job waits for, from two readings of it.
//
// A rank that is late makes others late, and those are waited for in turn. So a rank is charged
// with the time that it was waited for, less the time that it waited itself in any of its groups.
// That leaves the rank at the end of each chain of waits.
#pragma once

#include <vector>

#include <symmem/jobs.hpp>

namespace symmem::cli {

/// A rank of one of a job's groups.
struct Place {
  const GroupStatus* group;
  int rank;

  /// Null if the rank is gone or on another machine.
  [[nodiscard]] const RankStatus* status() const noexcept { return group->find(rank); }
};

/// What one rank did between the readings. Shares are of the time between them, from 0 to 1.
struct Rates {
  double calls_per_second = 0;
  std::vector<double> waited_for;  // A share for each rank.
  std::vector<bool> stuck_on;      // By rank: one call has waited for it all the time.
};

struct LateRank {
  Place place;  // In the group where it was waited for the longest.
  double share;
};

struct Diagnosis {
  const JobStatus* job;
  std::vector<std::vector<Rates>> rates;  // Like the job's groups and their ranks.
  std::vector<LateRank> late;             // The worst first.
  std::vector<Place> deadlock;  // Ranks that waited for each other from one reading to the next.
};

/// The result points into `job`, which was read `interval` after `before`.
Diagnosis diagnose(const JobStatus& job, const MachineStatus& before, Timeout interval);

}  // namespace symmem::cli
