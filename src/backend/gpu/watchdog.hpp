#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <symmem/device/detail/state.hpp>
#include <symmem/error.hpp>
#include <symmem/stream.hpp>

#include "base/settings.hpp"
#include "os/fork.hpp"
#include "os/running_clock.hpp"

namespace symmem::gpu {

/// The host's end of every `HostLink` of one GPU. Its thread updates the clock that kernels read,
/// and ensures that no failed kernel holds its stream for ever: it hands the fault to a thread that
/// is waiting for that stream or, at the hold's timeout, ends the process.
class Watchdog {
 public:
  /// The owner of a link.
  class Source {
   public:
    /// The fault for which a kernel holds its stream, unless the program has been told of it.
    [[nodiscard]] virtual std::optional<Error> untold_fault() = 0;

    /// Whether the program has been told of the fault, so that the hold may end.
    [[nodiscard]] virtual bool has_told() = 0;

   protected:
    ~Source() = default;
  };

  /// Registers one link with the watchdog. Keep it for as long as kernels may use the link.
  class Watch {
   public:
    Watch(Watchdog& watchdog, detail::HostLink& link, const Settings& settings, Source& source);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    /// Call it before queuing a kernel that uses the link on `stream`.
    void note(StreamView stream) {
      if (latest_stream_.load(std::memory_order_relaxed) != key_of(stream)) remember(stream);
    }

    /// Ends the hold in progress. If the link has had none yet, its first hold will end at once.
    void release() noexcept;

   private:
    friend class Watchdog;

    void remember(StreamView stream);
    [[nodiscard]] bool is_holding() const noexcept;
    [[nodiscard]] bool blocks(std::optional<StreamView> stream) const;

    Watchdog& watchdog_;
    detail::HostLink& link_;
    Source& source_;
    Timeout hold_timeout_;
    bool tells_waiters_;
    std::atomic<const void*> latest_stream_ = this;  // At first, no stream's key.
    std::vector<const void*> streams_;
    std::optional<os::RunningClock::time_point> held_since_;
  };

  Watchdog() = default;
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// Runs `block`, which waits for `stream`, or for the whole GPU if there is no stream. If a hold
  /// delays that wait, the watchdog ends the hold, and this throws the fault once `block` returns.
  void wait(std::optional<StreamView> stream, const std::function<void()>& block);

  /// For a thread that polls: if `stream` is held, ends the hold and throws the fault.
  void throw_if_held(StreamView stream);

  /// Ends all holds. Call it when the process exits, since no more results will be read.
  void stop_holding() noexcept;

 private:
  struct Waiter {
    std::optional<StreamView> stream;
    std::optional<Error> fault;
  };

  static const void* key_of(StreamView stream) noexcept;
  void run();
  void inspect(Watch& watch, os::RunningClock::time_point now);
  [[noreturn]] void end_process(const Error& fault, Timeout held);

  // A forked child lacks the thread, shares the links with its parent, and may find the mutex held.
  os::ProcessMark mark_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Watch*> watches_;
  std::list<Waiter> waiters_;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace symmem::gpu
