// The only place where a host rank waits.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>

#include <symmem/handle.hpp>

#include "backend/call.hpp"
#include "backend/host/protocols/posts.hpp"
#include "backend/incident.hpp"
#include "bootstrap/health.hpp"
#include "os/doorbell.hpp"
#include "status/wait.hpp"

namespace symmem::host {

/// What a fault report says of a wait.
struct Site {
  const backend::Call& call;
  std::uint64_t number = 0;  // For a collective.
};

/// Spins, then yields, then sleeps. Every member may be called from any thread.
class Waiter {
 public:
  /// Held while a rank stores to its peers' outputs. It does so in pieces, and calls
  /// `require_healthy` before each: then it either sees a fault, or `outwait_writers` sees it.
  class Writing {
   public:
    explicit Writing(Waiter& waiter) : flag_(waiter.posts_[waiter.rank_]->writing) {
      flag_.store(true, std::memory_order_relaxed);
      std::atomic_thread_fence(std::memory_order_seq_cst);  // Pairs with `outwait_writers`.
    }
    Writing(const Writing&) = delete;
    Writing& operator=(const Writing&) = delete;
    ~Writing() { flag_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool>& flag_;
  };

  /// The zeroed shared memory that each rank needs.
  static constexpr std::size_t kFootprint = sizeof(Post);

  /// `crowded`: the group has more ranks than processors, so spinning only delays the awaited.
  Waiter(bootstrap::Health& health, status::Recorder& recorder, PeerPointer<std::byte> memory,
         int rank, int size, bool crowded, std::uint32_t jitter_seed);

  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] int size() const noexcept { return size_; }

  /// Calls `missing` until it names no rank. The peer that makes that so calls `wake`.
  /// Throws once the group has failed, a missing rank is gone, or the call's deadline has passed.
  template <class Missing>
  void wait_for_peers(const Missing& missing, const Site& site) {
    if (!spin(missing)) keep_waiting(std::cref(missing), health_.doorbell(rank_), site);
  }

  void wake(int peer) { health_.doorbell(peer).ring(); }

  /// A wait in which every rank has raised a flag and waits for all of them. Only ranks that find
  /// them at once ring, so that sleepers wake once and not once for each rank.
  template <class Missing>
  void wait_for_everyone(const Missing& missing, const Site& site) {
    if (spin(missing) || !keep_waiting(std::cref(missing), common_doorbell_, site)) {
      common_doorbell_.ring();
    }
  }

  /// Throws the group's fault, if it has one.
  void require_healthy() const {
    if (health_.failed()) [[unlikely]] {
      throw_fault();
    }
  }

  /// If the group has failed, waits until no live peer is `Writing`, but not for long.
  void outwait_writers() const noexcept {
    if (health_.failed()) [[unlikely]] {
      sleep_while_peers_write();
    }
  }

  /// Fails the group, and throws its fault.
  [[noreturn]] void give_up(const Site& site, backend::Cause cause, int peer = -1,
                            std::uint64_t first_evidence = 0,
                            std::uint64_t second_evidence = 0) const;

  /// Marks a step of a protocol, where `SYMMEM_JITTER` adds a random delay.
  void jitter() {
    if (jitter_seed_ != 0) [[unlikely]] {
      delay();
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Poll = std::function<RankSet()>;

  static constexpr int kPollsInARow = 32;  // Between looks at the clock.

  template <class Missing>
  [[nodiscard]] bool spin(const Missing& missing) const {
    for (int polls = crowded_ ? 1 : kPollsInARow; missing().any();) {
      if (--polls == 0) return false;
      relax();
    }
    return true;
  }

  static void relax() noexcept {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    asm volatile("isb");
#endif
  }

  /// Returns whether it had to wait.
  bool keep_waiting(const Poll& missing, os::Doorbell& doorbell, const Site& site);
  bool stay_awake(const Poll& missing, bool spins);
  void judge_yield(Clock::time_point start, Clock::time_point end);
  void sleep(const Poll& missing, os::Doorbell& doorbell, const Site& site,
             status::TimedWait& wait);
  void sleep_while_peers_write() const noexcept;
  bool holds_up(const RankSet& ranks);
  [[nodiscard]] RankSet gone_among(const RankSet& ranks) const;
  [[noreturn]] void blame(const Site& site, backend::Cause cause, const RankSet& ranks) const;
  [[noreturn]] void throw_fault() const;
  void delay();

  bootstrap::Health& health_;
  status::Recorder& recorder_;
  os::Doorbell& common_doorbell_;
  int rank_;
  int size_;
  bool crowded_;
  PeerPointer<Post> posts_;
  std::uint32_t jitter_seed_;
  std::atomic<std::uint64_t> jitter_count_ = 0;
  std::atomic<Clock::time_point> no_yield_before_ = Clock::time_point{};
  std::atomic<Clock::duration> yield_ban_ = Clock::duration{};
};

}  // namespace symmem::host
