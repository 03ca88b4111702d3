#include "bootstrap/survivors.hpp"

#include <algorithm>
#include <chrono>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "bootstrap/join.hpp"
#include "bootstrap/wait.hpp"
#include "os/running_clock.hpp"

namespace symmem::bootstrap {
namespace {

using Clock = os::RunningClock;

/// How long a majority waits for a rank that a timeout named. That rank may only have been waiting
/// for another one, and the fault ends such a wait.
constexpr std::chrono::nanoseconds kGrace = std::chrono::milliseconds(500);

// A vote's decision word is `kWithdrawal` times the number of withdrawals, plus 1 + the rank whose
// proposal won, if one has. So the compare-and-swap of a proposal that predates a withdrawal fails.
constexpr std::uint32_t kWithdrawal = 256;
static_assert(kMaxHostRanks < kWithdrawal);

bool is_decided(std::uint32_t decision) { return decision % kWithdrawal != 0; }

RankSet outcome(const Control& control, std::uint32_t number) {
  const int winner = static_cast<int>(control.common().decisions[number].load() % kWithdrawal) - 1;
  return control.slot(winner).proposals[number];
}

void require_included(const Member& member, const RankSet& survivors) {
  if (survivors[member.rank]) return;
  fail(ErrorCode::aborted, member, ": shrink: this rank came too late, and was left out by ",
       member.names(listed(survivors)));
}

/// One rank's part in one vote. Every access to shared memory is sequentially consistent.
class SurvivorVote {
 public:
  SurvivorVote(SharedHealth& health, std::uint32_t number)
      : health_(health),
        control_(health.control()),
        member_(health.member()),
        number_(number),
        decision_(control_.common().decisions[number]),
        eligible_(number == 0 ? RankSet().set() : outcome(control_, number - 1)) {
    // Only a timeout shortens the wait for absent ranks. After another fault they may just be slow.
    const FaultRecord& fault = *health.record();
    if (number == 0 && fault.code == ErrorCode::timeout) timed_out_ = fault.absent;
  }

  /// Returns once the vote is decided.
  void vote() {
    health_.own_slot().votes_entered.store(number_ + 1);
    const Clock::time_point start = Clock::now();
    Clock::time_point last_without_majority = start;
    for (std::uint32_t decision = decision_.load(); !is_decided(decision);
         decision = decision_.load()) {
      const Clock::time_point now = Clock::now();
      const bool late = now - start >= member_.timeout;
      const RankSet living =
          control_.ranks_where([&](int rank) { return eligible_[rank] && !health_.gone(rank); });
      const RankSet present = living & control_.ranks_where([&](int rank) { return came(rank); });
      const RankSet absent = living & ~present;

      // One of two ranks counts as a majority. More ranks may be about to arrive, so the grace
      // period starts only once there is a majority.
      const bool majority = present.count() > absent.count() || absent.count() == 1;
      if (!majority) last_without_majority = now;
      const bool graced = now - last_without_majority >= std::min(kGrace, member_.timeout);
      const bool tie = !majority && present.count() == absent.count();

      if (absent.none() || (graced && (late || (absent & ~timed_out_).none())) || (tie && late)) {
        propose(present, decision);
      } else if (late && !majority) {
        withdraw(absent);
      } else {
        progress::make();
        sleep_while_missing(health_,
                            [&] { return is_decided(decision_.load()) ? RankSet() : absent; });
      }
    }
  }

 private:
  [[nodiscard]] bool came(int rank) const {
    return control_.slot(rank).votes_entered.load() > number_;
  }

  void propose(const RankSet& survivors, std::uint32_t decision) {
    health_.own_slot().proposals[number_] = survivors;
    // Releases the proposal to `outcome`.
    decision_.compare_exchange_strong(decision, decision + member_.rank + 1);
    control_.common().setup_doorbell.ring();
  }

  /// Leaves the vote and throws `timeout`, unless the vote has just been decided.
  void withdraw(const RankSet& absent) {
    health_.own_slot().votes_entered.store(number_);
    if (is_decided(decision_.fetch_add(kWithdrawal))) {
      health_.own_slot().votes_entered.store(number_ + 1);
      return;
    }
    throw Error(
        ErrorCode::timeout,
        concat(member_, ": shrink: waited ", describe_duration(member_.timeout), " for ",
               member_.names(listed(absent)), ", which are alive; a minority leaves nobody out"),
        lowest(absent));
  }

  SharedHealth& health_;
  const Control& control_;
  const Member& member_;
  std::uint32_t number_;
  std::atomic<std::uint32_t>& decision_;
  RankSet eligible_;
  RankSet timed_out_;  // The ranks that a timeout named. A majority waits only `kGrace` for them.
};

}  // namespace

Survivors agree_on_survivors(SharedHealth& health) {
  const Control& control = health.control();
  const Member& member = health.member();
  const std::uint32_t number = health.own_slot().votes_entered.load();
  if (number > 0) require_included(member, outcome(control, number - 1));
  require(number < kMaxVotes, member, ": shrink: a group may be shrunk at most ", kMaxVotes,
          " times; shrink the new group instead");
  SurvivorVote(health, number).vote();

  const RankSet survivors = outcome(control, number);
  require_included(member, survivors);
  return {survivors, concat(address_from(control.token()), "/", number)};
}

}  // namespace symmem::bootstrap
