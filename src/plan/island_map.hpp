#pragma once

#include <functional>
#include <span>
#include <vector>

namespace symmem::plan {

/// The ranks of a group as islands that share memory, seen from one of them. Islands are in the
/// order of their first ranks, and a rank's place is its number within its island.
class IslandMap {
 public:
  /// Each rank joins the first island that has fewer than `limit` ranks, all of which it `shares`
  /// memory with.
  IslandMap(int rank, int size, int limit, const std::function<bool(int, int)>& shares);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(positions_.size()); }
  [[nodiscard]] int islands() const { return static_cast<int>(members_.size()); }
  [[nodiscard]] int home() const { return island_of(rank_); }
  [[nodiscard]] int smallest() const { return smallest_; }
  [[nodiscard]] int largest() const { return largest_; }

  [[nodiscard]] int island_of(int rank) const { return positions_[rank].island; }
  [[nodiscard]] int place_of(int rank) const { return positions_[rank].place; }
  [[nodiscard]] std::span<const int> members(int island) const { return members_[island]; }
  [[nodiscard]] int size_of(int island) const { return static_cast<int>(members_[island].size()); }

  /// All islands but this rank's, in order.
  [[nodiscard]] std::span<const int> remote_islands() const { return remote_islands_; }

  /// The member of `island` that stands for `rank` there: itself at home, and else each in turn.
  [[nodiscard]] int proxy(int island, int rank) const;

  /// The place of a rank of this island. Throws `unsupported` for any other.
  [[nodiscard]] int place_of_neighbour(int rank) const;

 private:
  struct Position {
    int island;
    int place;
    int turn;  // Its number when the ranks are counted island by island.
  };

  int rank_;
  std::vector<Position> positions_;
  std::vector<std::vector<int>> members_;
  std::vector<int> remote_islands_;
  int smallest_;
  int largest_ = 0;
};

}  // namespace symmem::plan
