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

/// The host's end of every `HostLink` of one GPU. Its thread feeds the kernels their clock, and
/// sees that no failed kernel holds its stream for ever: it gives the fault to a thread that is
/// waiting for that stream or, at the hold's timeout, ends the process.
class Watchdog {
 public:
  /// The owner of a link.
  class Source {
   public:
    /// The fault that a kernel holds for, unless the program has been told of it.
    [[nodiscard]] virtual std::optional<Error> untold_fault() = 0;

    /// Whether the hold may end.
    [[nodiscard]] virtual bool has_told() = 0;

   protected:
    ~Source() = default;
  };

  /// One link, for as long as kernels may use it.
  class Watch {
   public:
    Watch(Watchdog& watchdog, detail::HostLink& link, const Settings& settings, Source& source);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    /// A kernel that may hold is about to be queued on `stream`.
    void note(StreamView stream) {
      if (latest_stream_.load(std::memory_order_relaxed) != key_of(stream)) remember(stream);
    }

    /// Ends the hold in progress, or else the link's first.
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

  /// Runs `block`, which waits for `stream`, or with none for the whole GPU. If a hold gets in its
  /// way, that ends, and this throws the fault once `block` has returned.
  void wait(std::optional<StreamView> stream, const std::function<void()>& block);

  /// For a thread that polls: if `stream` is held, ends the hold and throws the fault.
  void throw_if_held(StreamView stream);

  /// For a process that is exiting, and so reads no more results.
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
