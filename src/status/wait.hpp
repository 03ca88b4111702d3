// Records the waits of host threads. Only their slow paths come here.
#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <string_view>

#include <symmem/limits.hpp>

#include "plan/signature.hpp"
#include "status/recorder.hpp"

namespace symmem::status {

using RankSet = std::bitset<kMaxHostRanks>;

/// Shows that a wait which needed the ranks `before` now needs those `after`.
void show_waits(const Recorder& recorder, const RankSet& before, const RankSet& after);

/// One wait of a call. The page shows whom it is waiting for, and each rank is charged for the time
/// in which it was missing.
class TimedWait {
 public:
  /// The time at which a rank arrived, between the wait's beginning and now. A thread that has
  /// slept finds several ranks arrived at once, and only the last of them kept it waiting so long.
  using Arrival = std::function<std::int64_t(int rank, std::int64_t began, std::int64_t now)>;

  /// `number` is that of a collective, or 0. The clock starts here, before the first poll.
  TimedWait(Recorder& recorder, const plan::Signature& call, std::uint64_t number,
            Arrival arrival = {});
  TimedWait(const TimedWait&) = delete;
  TimedWait& operator=(const TimedWait&) = delete;
  ~TimedWait() { update({}); }

  [[nodiscard]] std::int64_t began() const noexcept { return began_; }

  /// Takes the result of each poll.
  void update(const RankSet& absent) {
    if (absent != absent_) count(absent);
  }

  /// The same, but it counts the time so far even if nobody has arrived.
  void count(const RankSet& absent);

 private:
  Recorder& recorder_;
  const plan::Signature& call_;
  std::uint64_t number_;
  Arrival arrival_;
  std::int64_t began_;
  std::int64_t counted_until_ = began_;
  RankSet absent_;
};

/// One wait of a set-up call. The page shows it, but no rank is charged: jobs start unevenly.
class SetUpWait {
 public:
  /// `recorder` is null while the ranks are still meeting.
  SetUpWait(Recorder* recorder, std::string_view phase);
  SetUpWait(const SetUpWait&) = delete;
  SetUpWait& operator=(const SetUpWait&) = delete;
  ~SetUpWait();

  void update(const RankSet& absent);

 private:
  Recorder* recorder_;
  RankSet absent_;
};

}  // namespace symmem::status
