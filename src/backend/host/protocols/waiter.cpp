#include "backend/host/protocols/waiter.hpp"

#include <sched.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/progress.hpp"
#include "os/running_clock.hpp"

namespace symmem::host {
namespace {

using namespace std::chrono_literals;
using backend::Cause;
using os::RunningClock;

constexpr auto kSpinTime = 30us;         // About what a sleep and a wake-up cost.
constexpr auto kAwakeTime = 1ms;         // Ranks of a large collective often arrive this far apart.
constexpr auto kSlowYield = 1ms;         // A yield this long went to someone else's time slice.
constexpr auto kLongestBan = 100ms;      // How long to believe that such work is about, at most.
constexpr auto kNap = 20ms;              // A rank that dies rings no doorbell.
constexpr auto kShortNap = 200us;        // Nor does a network that needs to be driven.
constexpr auto kWriterPatience = 500ms;  // A writer that takes longer over a piece has stopped.

// Steps of a medium call end this far apart, and would notice the cost of timing their waits.
constexpr int kUntimedSpins = 3;

static_assert(kNap <= RunningClock::kLongestNap);

}  // namespace

Waiter::Waiter(bootstrap::Health& health, status::Recorder& recorder, PeerPointer<std::byte> memory,
               int rank, int size, bool crowded, std::uint32_t jitter_seed)
    : health_(health),
      recorder_(recorder),
      common_doorbell_(health.common_doorbell()),
      rank_(rank),
      size_(size),
      crowded_(crowded),
      posts_(memory.as<Post>()),
      jitter_seed_(jitter_seed) {}

bool Waiter::keep_waiting(const Poll& missing, os::Doorbell& doorbell, const Site& site) {
  // If all ranks get here, the last through this fence finds every flag. So someone rings.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const RankSet absent = missing();
  if (absent.none()) return false;

  const bool spins = !crowded_ && !holds_up(absent);
  for (int round = 0; spins && round < kUntimedSpins; ++round) {
    if (spin(missing)) return true;
  }

  // In a wait for everyone, a rank that arrives and is not the last gets here too, and says when.
  const bool everyone_waits = &doorbell == &common_doorbell_;
  const auto arrival = [&](int rank, std::int64_t began, std::int64_t now) {
    return everyone_waits ? posts_[rank]->arrival_between(began, now) : now;
  };
  status::TimedWait wait(recorder_, site.call.signature, site.number, std::cref(arrival));
  if (everyone_waits) posts_[rank_]->say_arrived(wait.began());
  const auto timed = [&] {
    const RankSet still_absent = missing();
    wait.update(still_absent);
    return still_absent;
  };

  if (timed().any() && !stay_awake(std::cref(timed), spins)) {
    sleep(missing, doorbell, site, wait);
    posts_[rank_]->say_running();
  }
  return true;
}

void Waiter::sleep(const Poll& missing, os::Doorbell& doorbell, const Site& site,
                   status::TimedWait& wait) {
  const RunningClock::time_point start = RunningClock::now();
  RankSet gone;
  for (;;) {
    // Bad news is read before the poll: a rank that did its part and then left or aborted has not
    // failed this wait.
    const std::uint32_t armed = doorbell.arm();
    const bool failed = health_.failed();
    const Clock::duration left = site.call.timeout - (RunningClock::now() - start);
    const RankSet absent = missing();
    wait.count(absent);

    if (absent.none()) return;
    if (failed) throw_fault();
    if ((absent & gone).any()) blame(site, Cause::peer_lost, absent & gone);
    gone = gone_among(absent);
    if (gone.any()) continue;
    posts_[rank_]->say_blocked_on(absent);
    if (left <= 0ns) blame(site, Cause::timeout, root_causes(posts_, size_, absent));
    progress::make();
    doorbell.sleep(armed,
                   std::min<Clock::duration>(left, progress::has_hooks() ? kShortNap : kNap));
  }
}

/// Yielding is the cheapest way to pass a processor among ranks. But a busy neighbour keeps it for
/// a whole time slice, where a sleeper would have got it back at once.
bool Waiter::stay_awake(const Poll& missing, bool spins) {
  const Clock::time_point start = Clock::now();
  Clock::time_point now = start;
  for (; spins && now - start < kSpinTime; now = Clock::now()) {
    if (spin(missing)) return true;
  }
  while (now - start < kAwakeTime && now >= no_yield_before_.load(std::memory_order_relaxed)) {
    std::this_thread::yield();
    const Clock::time_point before = std::exchange(now, Clock::now());
    judge_yield(before, now);
    if (missing().none()) return true;
  }
  return false;
}

/// One slow yield may be a peer at work on this processor, so only a series earns a long ban. It
/// takes some hundred quick ones to save what a slow one loses.
void Waiter::judge_yield(Clock::time_point start, Clock::time_point end) {
  Clock::duration ban = yield_ban_.load(std::memory_order_relaxed);
  if (end - start > kSlowYield) {
    ban = std::clamp<Clock::duration>(4 * ban, kSlowYield, kLongestBan);
    no_yield_before_.store(end + ban, std::memory_order_relaxed);
  } else {
    ban -= ban / 256;
  }
  yield_ban_.store(ban, std::memory_order_relaxed);
}

void Waiter::sleep_while_peers_write() const noexcept {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const RunningClock::time_point deadline = RunningClock::now() + kWriterPatience;
  for (int peer = 0; peer < size_; ++peer) {
    while (posts_[peer]->writing.load(std::memory_order_acquire) && !health_.gone(peer) &&
           RunningClock::now() < deadline) {
      std::this_thread::sleep_for(100us);
    }
  }
}

/// Whether one of `ranks` seems to need this thread's processor. The scheduler puts ranks together
/// when other work takes the rest of the machine.
bool Waiter::holds_up(const RankSet& ranks) {
  const int here = sched_getcpu() + 1;
  std::atomic<int>& mine = posts_[rank_]->processor;
  if (mine.load(std::memory_order_relaxed) != here) mine.store(here, std::memory_order_relaxed);
  for (int peer = 0; peer < size_; ++peer) {
    if (ranks[peer] && posts_[peer]->processor.load(std::memory_order_relaxed) == here) return true;
  }
  return false;
}

RankSet Waiter::gone_among(const RankSet& ranks) const {
  RankSet gone;
  for (int peer = 0; peer < size_; ++peer) gone[peer] = ranks[peer] && health_.gone(peer);
  return gone;
}

void Waiter::blame(const Site& site, Cause cause, const RankSet& ranks) const {
  int first = 0;
  while (!ranks[first]) ++first;
  throw health_.fail(backend::to_fault(
      {cause, site.call.signature, site.number, first, ranks, site.call.timeout}, health_.names()));
}

void Waiter::give_up(const Site& site, Cause cause, int peer, std::uint64_t first_evidence,
                     std::uint64_t second_evidence) const {
  throw health_.fail(backend::to_fault({.cause = cause,
                                        .signature = site.call.signature,
                                        .call = site.number,
                                        .peer = peer,
                                        .evidence = {first_evidence, second_evidence}},
                                       health_.names()));
}

void Waiter::throw_fault() const {
  throw health_.error().value_or(Error(ErrorCode::aborted, "the group has failed"));
}

/// Mostly nothing, sometimes the length of a small call, and rarely that of many.
void Waiter::delay() {
  constexpr std::uint64_t kOddMultiplier = 0x9E37'79B9'7F4A'7C15;
  std::uint64_t random = jitter_count_.fetch_add(1, std::memory_order_relaxed);
  for (const std::uint64_t part :
       {std::uint64_t{jitter_seed_}, static_cast<std::uint64_t>(rank_)}) {
    random = (random + part) * kOddMultiplier;
    random ^= random >> 32;
  }

  if (random % 128 == 0) {
    std::this_thread::sleep_for(std::chrono::microseconds(random >> 56));
  } else if (random % 4 == 0) {
    const auto end = Clock::now() + std::chrono::nanoseconds(random >> 51);
    while (Clock::now() < end) relax();
  }
}

}  // namespace symmem::host
