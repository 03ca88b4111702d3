#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "base/concat.hpp"
#include "base/weak_cache.hpp"
#include "os/fork.hpp"
#include "os/running_clock.hpp"

namespace symmem::bootstrap {

/// One attempt of this process to join as a given rank at a given address. A caller that is
/// interrupted may leave its attempt waiting on another thread, where it would keep the rank from
/// the next attempt.
class Attempt {
 public:
  /// Waits a while for an earlier attempt to end, which it does if it was cancelled or checks
  /// `superseded`. If it does not end, rank 0 sees two claims to the rank and refuses the second.
  Attempt(const std::string& address, int rank)
      : queue_(os::per_process<WeakCache<std::string, Queue>>().get(
            concat(address, " ", rank), [] { return std::make_shared<Queue>(); })),
        number_(queue_->attempts.fetch_add(1, std::memory_order_relaxed) + 1),
        turn_(queue_->mutex, std::defer_lock) {
    const auto deadline = os::RunningClock::now() + kTimeToEnd;
    while (!turn_.try_lock() && os::RunningClock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  [[nodiscard]] bool superseded() const noexcept {
    return queue_->attempts.load(std::memory_order_relaxed) != number_;
  }

 private:
  static constexpr std::chrono::seconds kTimeToEnd{2};

  struct Queue {
    std::atomic<std::uint64_t> attempts = 0;  // Relaxed: it publishes nothing.
    std::mutex mutex;
  };

  std::shared_ptr<Queue> queue_;
  std::uint64_t number_;
  std::unique_lock<std::mutex> turn_;
};

}  // namespace symmem::bootstrap
