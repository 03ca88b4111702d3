#pragma once

#include <optional>
#include <string>
#include <vector>

#include <symmem/environment.hpp>

#include "run/process.hpp"

namespace symmem::cli {

/// Which rank's failure is the job's. The first to end is often a victim: the culprit has left its
/// groups, but takes longer to exit. A rank's `BlameListener` tells that it is one.
class Postmortem {
 public:
  explicit Postmortem(int ranks) : ranks_(ranks) {}

  [[nodiscard]] const std::string& address_of(int rank) const {
    return ranks_[rank].listener.address();
  }

  /// Notes which ranks have blamed another.
  void listen();

  /// For a `waitpid` status other than success. Returns whether the rank had blamed nobody.
  bool record_failure(int rank, int status);

  [[nodiscard]] bool any_failure() const noexcept { return !failures_.empty(); }

  /// Whether a rank that had blamed nobody has failed.
  [[nodiscard]] bool settled() const noexcept;

  /// The exit code of the first such rank, or else of the victim that was hit first, or else 0.
  [[nodiscard]] int result() const;

  /// For a job in which only victims have failed: the one hit first, and who may be at fault.
  [[nodiscard]] std::string describe_unsettled() const;

 private:
  struct Rank {
    BlameListener listener;
    std::optional<Clock::time_point> blamed_at;  // The latest time. It may have recovered since.
  };

  struct Failure {
    int rank = 0;
    int status = 0;
    std::optional<Clock::time_point> blamed_at;
  };

  [[nodiscard]] const Failure& likeliest() const;

  std::vector<Rank> ranks_;
  std::vector<Failure> failures_;  // In the order of their ends.
};

/// `rank 1 exited with code 7`.
std::string describe_end(int rank, int status);

}  // namespace symmem::cli
