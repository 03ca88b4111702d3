// The control segment: shared memory through which the ranks of a group on one machine exchange
// set-up reports, detect deaths and publish faults.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <symmem/error.hpp>

#include "bootstrap/call_notice.hpp"
#include "bootstrap/health.hpp"
#include "bootstrap/message.hpp"
#include "os/descriptor.hpp"
#include "os/doorbell.hpp"
#include "os/file_locks.hpp"
#include "os/lifeline.hpp"
#include "os/machine.hpp"
#include "os/mapping.hpp"

namespace symmem::bootstrap {

inline constexpr std::size_t kCacheLineBytes = 64;

/// How many times the survivors of one group may vote on a new group.
inline constexpr std::uint32_t kMaxVotes = 8;

struct FaultRecord {
  ErrorCode code;
  int peer;  // -1 for none.
  RankSet absent;
  std::array<char, 1024> message;  // Ends with a zero.
};

/// One rank's part of the segment. A rank first writes a record here, and only then publishes its
/// number in a common word. So a rank that dies at any instruction leaves no half-written record
/// visible.
struct RankSlot {
  alignas(kCacheLineBytes) os::Doorbell doorbell;
  alignas(kCacheLineBytes) os::Lifeline lifeline;

  alignas(kCacheLineBytes) std::atomic<std::uint64_t> round;  // The last round it posted.
  std::array<Frame, 2> posts;  // Indexed by the round's parity: ranks are at most one round apart.

  CallNotice calls;
  std::atomic<int> last_to_arrive;  // For `islands::Waits`: 1 + a rank of the whole group.
  FaultRecord fault;

  std::atomic<std::uint32_t> votes_entered;  // By this rank, in `shrink`.
  std::array<RankSet, kMaxVotes> proposals;
};

struct Common {
  alignas(kCacheLineBytes) std::atomic<std::uint32_t> failed;  // 1 + the rank whose fault it is.
  alignas(kCacheLineBytes) os::Doorbell doorbell;
  alignas(kCacheLineBytes) os::Doorbell setup_doorbell;
  // Twice the number of completed rounds, plus 1 if the next round has failed.
  std::atomic<std::uint64_t> verdict;
  std::array<std::atomic<std::uint32_t>, kMaxVotes> decisions;  // As survivors.cpp encodes them.
};

/// A mapping of the segment, which starts as all zeros.
class Control {
 public:
  static os::Descriptor create_file(int size);

  /// Ranks in one process share one mapping, so that ThreadSanitizer sees them synchronise.
  static std::shared_ptr<Control> map(const os::Descriptor& file, const os::Token& token, int size);

  /// A segment for this process alone.
  static std::shared_ptr<Control> create(int size);

  /// `among_processes`: some ranks may die while others live.
  Control(const os::Descriptor& file, const os::Token& token, int size, bool among_processes);

  [[nodiscard]] int size() const noexcept { return size_; }
  [[nodiscard]] const os::Token& token() const noexcept { return token_; }

  /// For the lifelines: byte `r` of the file is rank `r`'s.
  [[nodiscard]] const os::FileLocks& locks() const noexcept { return locks_; }

  [[nodiscard]] Common& common() const noexcept {
    return *reinterpret_cast<Common*>(mapping_.data());
  }

  [[nodiscard]] RankSlot& slot(int rank) const noexcept {
    return reinterpret_cast<RankSlot*>(mapping_.data() + sizeof(Common))[rank];
  }

  /// The ranks for which `predicate(rank)` holds.
  template <class Predicate>
  [[nodiscard]] RankSet ranks_where(const Predicate& predicate) const {
    RankSet ranks;
    for (int rank = 0; rank < size_; ++rank) ranks[rank] = predicate(rank);
    return ranks;
  }

 private:
  os::Mapping mapping_;
  os::FileLocks locks_;
  os::Token token_;
  int size_;
};

}  // namespace symmem::bootstrap
