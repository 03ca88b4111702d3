#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include <symmem/adapter.hpp>

#include "deadline.hpp"

namespace symmem::pytorch::distributed {

/// Keeps deadlines in `running_time` for waits that cannot be cut into slices, as gloo's cannot.
class Alarm {
 public:
  /// The deadline of one wait. The alarm watches it until it is destroyed.
  class Timer {
   public:
    Timer(Alarm& alarm, Timeout limit) : alarm_(alarm), end_(running_time() + limit) {
      const std::scoped_lock lock(alarm_.mutex_);
      alarm_.timers_.push_back(this);
      if (std::exchange(alarm_.idle_, false)) alarm_.changed_.notify_one();
    }
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer() {
      const std::scoped_lock lock(alarm_.mutex_);
      alarm_.timers_.remove(this);
    }

    [[nodiscard]] bool has_passed() const { return running_time() >= end_; }

   private:
    Alarm& alarm_;
    Timeout end_;
  };

  /// `ring` runs on the alarm's thread when a deadline has passed, and must end the wait.
  explicit Alarm(std::function<void()> ring) : ring_(std::move(ring)) {}
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm() {
    std::unique_lock lock(mutex_);
    stopped_ = true;
    lock.unlock();
    changed_.notify_one();
    thread_.join();
  }

 private:
  void run() {
    std::unique_lock lock(mutex_);
    while (!stopped_) {
      idle_ = timers_.empty();
      idle_ ? changed_.wait(lock)
            : static_cast<void>(changed_.wait_for(lock, Deadline::kLongestSleep));
      if (timers_.remove_if(std::mem_fn(&Timer::has_passed)) == 0) continue;
      lock.unlock();
      ring_();
      lock.lock();
    }
  }

  std::function<void()> ring_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<const Timer*> timers_;
  bool idle_ = false;
  bool stopped_ = false;
  std::thread thread_{[this] { run(); }};
};

}  // namespace symmem::pytorch::distributed
