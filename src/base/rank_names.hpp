#pragma once

#include <span>
#include <string>
#include <vector>

namespace symmem {

/// What reports call a group's ranks: `rank 2`, or `global rank 3` in a group that numbers its
/// ranks otherwise than the job does. So a plain `rank` is always a number within the group.
class RankNames {
 public:
  /// Each rank's global rank is its own number.
  RankNames() = default;
  explicit RankNames(std::vector<int> global_ranks);

  /// For a group of some of these ranks, in the order of `ranks`.
  [[nodiscard]] RankNames of_subgroup(std::span<const int> ranks) const;

  /// The same for an island, which the program never sees. Its ranks keep the names they have here.
  [[nodiscard]] RankNames of_island(std::span<const int> ranks) const;

  [[nodiscard]] int global_rank(int rank) const noexcept;

  /// Whether names say `global rank`.
  [[nodiscard]] bool are_global() const noexcept { return are_global_; }

  [[nodiscard]] std::string operator()(int rank) const { return (*this)(std::span(&rank, 1)); }

  /// `ranks 2, 3, 5`.
  [[nodiscard]] std::string operator()(std::span<const int> ranks) const;

 private:
  std::vector<int> global_ranks_;
  bool are_global_ = false;
};

}  // namespace symmem
