#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <symmem/error.hpp>

#include "bootstrap/shared_health.hpp"
#include "os/ticker.hpp"

namespace symmem::bootstrap {

/// Keeps a rank present in its group for as long as it exists. It also reports a fault to a rank
/// that makes no calls, such as one that replays a graph.
///
/// The process's ticker does the polling. The watcher's own thread holds the lifeline, and sleeps
/// until there is a fault to log and run the callbacks for. So no callback can delay a poll.
class Watcher {
 public:
  /// Returns once the rank holds its lifeline.
  explicit Watcher(std::shared_ptr<SharedHealth> health);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  /// Ends the polling, and the rank leaves its group. A callback may destroy the watcher.
  ~Watcher();

  /// From now on, calls `poll` on every tick, and logs the fault if there ever is one.
  void start_polling(std::function<void()> poll);

  /// Logs the fault now, if there is one that has not been logged.
  void log_fault() noexcept;

  void on_fault(std::function<void(const Error&)> callback);

  /// Once this returns no callback starts, and none is running on another thread. If a callback
  /// calls it, the destructor will not wait for that callback on any thread.
  void cancel_callbacks() noexcept;

 private:
  class Loop;

  void tick();

  std::shared_ptr<Loop> loop_;  // Shared with the thread, which a callback can make outlive this.
  std::function<void()> poll_;
  std::optional<os::Ticker> ticker_{std::in_place};
};

}  // namespace symmem::bootstrap
