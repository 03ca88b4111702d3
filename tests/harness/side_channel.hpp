#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace symmem::test {

/// Ends a rank's body because another rank has failed. It is not a failure itself.
struct Abandoned {};

/// A barrier and an all-gather that do not use the library under test. They work across forked
/// children, and hold no lock, so a rank may be killed at any time.
class SideChannel {
 public:
  explicit SideChannel(int ranks);
  SideChannel(const SideChannel&) = delete;
  SideChannel& operator=(const SideChannel&) = delete;
  ~SideChannel();

  /// Waits for all ranks that are not excused.
  void meet(int rank);
  void all_gather(int rank, std::span<const std::byte> mine, std::span<std::byte> all);

  /// Nobody waits for `rank` any more.
  void excuse(int rank);

  /// Makes all waits throw `Abandoned`.
  void abandon();

  /// Only while no rank is using the channel.
  void clear();

  /// Changes whenever a rank arrives at a meeting.
  [[nodiscard]] std::uint64_t progress() const;

 private:
  struct RankSlot;

  std::span<RankSlot> slots_;
};

}  // namespace symmem::test
