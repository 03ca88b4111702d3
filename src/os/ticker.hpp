#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace symmem::os {

/// Runs a task every `kPeriod`, until it is destroyed or the process exits. All the tickers of a
/// process share one thread, which ends with the last of them. So a task must be quick, and must
/// neither call `exit` nor destroy a ticker.
class Ticker {
 public:
  static constexpr std::chrono::milliseconds kPeriod{20};

  /// Starts the shared thread if it is not running. Only this step can fail.
  Ticker();
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  /// Waits for the task, if it is running.
  ~Ticker();

  /// Call it once.
  void start(std::function<void()> task);

 private:
  class Thread;

  std::shared_ptr<Thread> thread_;
  std::function<void()> task_;
};

}  // namespace symmem::os
