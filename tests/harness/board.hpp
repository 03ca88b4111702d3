#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace symmem::test {

/// Ends a rank's body because another rank has failed. It is not a failure itself.
struct Abandoned {};

/// Lets ranks meet without the library under test. It is shared with forked children, and holds no
/// lock, so a rank may be killed at any time.
class Board {
 public:
  explicit Board(int ranks);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  /// Waits for all ranks that are not excused.
  void meet(int rank);
  void all_gather(int rank, std::span<const std::byte> mine, std::span<std::byte> all);

  /// Nobody waits for `rank` any more.
  void excuse(int rank);

  /// Makes all waits throw `Abandoned`.
  void abandon();

  /// Only while no rank is using the board.
  void clear();

  /// Changes whenever a rank arrives at a meeting.
  [[nodiscard]] std::uint64_t progress() const;

 private:
  struct RankSlot;

  std::span<RankSlot> slots_;
};

}  // namespace symmem::test
