// The state that each rank publishes: where it runs, whom it waits for, and whether it is storing
// to peers. Peers use it to choose between spinning and sleeping, and to blame the right rank.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

#include <symmem/handle.hpp>

#include "bootstrap/health.hpp"

namespace symmem::host {

using bootstrap::RankSet;

/// All-zero bytes are a rank that has published nothing.
struct Post {
  using Clock = std::chrono::steady_clock;

  /// A sleeping thread calls this each time it wakes, so a stopped rank's post goes stale. If a
  /// rank has several sleeping threads, the latest call counts.
  void say_blocked_on(const RankSet& ranks);
  void say_running() { blocked_at.store({}, std::memory_order_relaxed); }

  /// Empty if the rank is not asleep in a wait, or its post is stale.
  [[nodiscard]] RankSet blocked_on() const;

  /// The rank has begun a long wait for everyone, at this `status::now_ns`.
  void say_arrived(std::int64_t time);

  /// The first such time from `since` on, or else `until`.
  [[nodiscard]] std::int64_t arrival_between(std::int64_t since, std::int64_t until) const;

  std::atomic<int> processor;  // One more than where it last waited long.
  std::atomic<Clock::time_point> blocked_at;
  std::array<std::atomic<std::uint64_t>, RankSet().size() / 64> awaited;

  /// The last two, since a rank may be one such wait ahead of the peer that asks.
  alignas(128) std::array<std::atomic<std::int64_t>, 2> arrivals;

  /// Whether it may be storing to peers' outputs. Peers read this line only after a fault.
  alignas(128) std::atomic<bool> writing;
};

/// The ranks that keep `absent` away: those at the ends of the chains of who waits for whom.
/// If the chains only go round, it is `absent` itself.
RankSet root_causes(PeerPointer<Post> posts, int size, const RankSet& absent);

}  // namespace symmem::host
