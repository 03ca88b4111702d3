#include "base/rank_names.hpp"

#include <utility>

#include "base/concat.hpp"

namespace symmem {

RankNames::RankNames(std::vector<int> global_ranks) : global_ranks_(std::move(global_ranks)) {
  for (int rank = 0; rank < std::ssize(global_ranks_); ++rank) {
    if (global_ranks_[rank] != rank) are_global_ = true;
  }
}

RankNames RankNames::of_subgroup(std::span<const int> ranks) const {
  std::vector<int> global_ranks;
  for (const int rank : ranks) global_ranks.push_back(global_rank(rank));
  return RankNames(std::move(global_ranks));
}

RankNames RankNames::of_island(std::span<const int> ranks) const {
  RankNames names = of_subgroup(ranks);
  names.are_global_ = are_global_;
  return names;
}

int RankNames::global_rank(int rank) const noexcept {
  return rank >= 0 && rank < std::ssize(global_ranks_) ? global_ranks_[rank] : rank;
}

std::string RankNames::operator()(std::span<const int> ranks) const {
  std::string list;
  for (const int rank : ranks) list += concat(list.empty() ? "" : ", ", global_rank(rank));
  return concat(are_global_ ? "global " : "", ranks.size() == 1 ? "rank " : "ranks ", list);
}

}  // namespace symmem
