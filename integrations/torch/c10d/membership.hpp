#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <torch/csrc/distributed/c10d/Store.hpp>

#include <symmem/adapter.hpp>
#include <symmem/options.hpp>

#include "store.hpp"

namespace symmem::pytorch::distributed {

/// One rank's place in a process group, and its settings.
struct Membership {
  c10::intrusive_ptr<c10d::Store> store;
  int rank;
  int size;
  std::string name;
  std::string description;
  std::vector<int> global_ranks;  ///< One for each rank.
  HasLeft has_left;            ///< As far as an older group of these ranks can tell. May be empty.
  std::optional<Drain> drain;  ///< Unset if the user has set `SYMMEM_DRAIN`.
  bool nccl_between_islands;
  bool recorded;  ///< Whether PyTorch's flight recorder follows the calls.
  bool timed;

  /// What reports call a rank.
  [[nodiscard]] std::string name_of(int peer) const { return rank_name(global_ranks, peer); }
};

/// Adapts `has_left` to a subgroup, whose rank `r` is `ranks[r]`.
inline HasLeft among(std::vector<int> ranks, HasLeft has_left) {
  if (!has_left) return {};
  return [ranks = std::move(ranks), has_left = std::move(has_left)](int rank) {
    return has_left(ranks[rank]);
  };
}

}  // namespace symmem::pytorch::distributed
