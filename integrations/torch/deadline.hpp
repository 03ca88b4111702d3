#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include <symmem/stream.hpp>

namespace symmem::pytorch {

/// The deadline of one of the adapter's own waits. Like symmem's, it leaves out the time for which
/// the process was stopped: any long gap between two checks is taken for a stop.
class Deadline {
 public:
  /// The longest that a waiter may sleep between two calls of `has_passed`.
  static constexpr std::chrono::milliseconds kLongestSleep{50};

  explicit Deadline(Timeout limit) : limit_(limit) {}

  [[nodiscard]] bool has_passed() {
    const Clock::time_point before = std::exchange(last_check_, Clock::now());
    waited_ += std::min<Timeout>(last_check_ - before, 2 * kLongestSleep);
    return waited_ >= limit_;
  }

  /// How long to sleep between two polls: a small share of the wait so far.
  [[nodiscard]] Timeout pause() const {
    return std::clamp<Timeout>(waited_ / 16, std::chrono::microseconds(20), kLongestSleep);
  }

  /// How long to sleep, if what is awaited ends the sleep.
  [[nodiscard]] Timeout longest_sleep() const {
    return std::min<Timeout>(limit_ - waited_, kLongestSleep);
  }

 private:
  using Clock = std::chrono::steady_clock;

  Timeout limit_;
  Timeout waited_{};
  Clock::time_point last_check_ = Clock::now();
};

}  // namespace symmem::pytorch
