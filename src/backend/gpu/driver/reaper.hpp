#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "backend/gpu/driver/backlog.hpp"
#include "backend/gpu/driver/driver.hpp"
#include "backend/gpu/driver/scope.hpp"
#include "os/fork.hpp"

namespace symmem::gpu {

/// A driver call that gives memory or addresses back.
struct Release {
  PrimaryContext context;
  std::size_t bytes;  // How much memory it frees. Used only if it stalls.
  std::function<Outcome()> call;
  bool stalls;  // It waits for every kernel on the device, and stalls all launches meanwhile.
};

/// Frees resources once the GPUs have finished with them, on a thread of its own.
///
/// Most of CUDA's releases do not synchronise the GPU, and run at once. A release that stalls the
/// GPU could delay a launch that a spinning kernel is waiting for. So those run only after a
/// `flush`, and only while none of symmem's work is queued.
class Reaper {
 public:
  explicit Reaper(const Driver& driver) : driver_(driver), backlog_(driver) {}
  Reaper(const Reaper&) = delete;
  Reaper& operator=(const Reaper&) = delete;
  ~Reaper();

  void start();

  /// Stops calling the driver, which is about to be unloaded. The OS frees whatever remains.
  void stop() noexcept;

  /// Runs `enqueue`, which adds work to a stream of the current context, and remembers that work.
  /// A capturing stream runs nothing, so then there is nothing to remember, and it returns false.
  template <class Enqueue>
  bool track(const PrimaryContext& context, CUstream stream, const void* owner,
             const Enqueue& enqueue) {
    if (is_capturing(driver_, stream)) {
      enqueue();
      return false;
    }
    const Recording recording(*this, context, stream, owner);
    enqueue();
    driver_.cuEventRecord(recording.marker.event, stream);
    return true;
  }

  /// Makes `stream` wait for the work that `owner` has queued so far.
  void follow(const void* owner, CUstream stream);

  /// Destroys `resource` once the work queued so far is done; in this call, if there is none. With
  /// an `owner`, only that owner's work counts, so `resource` may be destroyed before resources
  /// that were retired earlier.
  void retire(std::shared_ptr<void> resource, const void* owner = nullptr) noexcept;

  /// Queues a release. Those that stall run in the order of these calls, and so do those that do
  /// not.
  void dispose(Release release) noexcept;

  /// Waits until everything that was retired or disposed of has been freed. If queued work prevents
  /// that, it waits at most `patience`.
  void flush(std::chrono::milliseconds patience = {}) noexcept;

  /// Waits only for the releases that do not stall, which wait for no queued work.
  void await_releases(std::chrono::milliseconds patience) noexcept;

  /// Flushes if stalling releases have piled up. Call it when allocating memory whose release
  /// stalls.
  void trim() noexcept;

 private:
  struct Recording {
    Recording(Reaper& tracker, const PrimaryContext& context, CUstream stream, const void* owner)
        : reaper(tracker), marker(tracker.begin_recording(context, stream, owner)) {}
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;
    ~Recording() {
      const std::scoped_lock lock(reaper.mutex_);
      --marker.recorders;
    }

    Reaper& reaper;
    Backlog::Marker& marker;
  };

  struct Retired {
    std::uint64_t epoch;
    const void* owner;
    std::shared_ptr<void> resource;
  };

  enum class Activity { none, working, stalling };

  Backlog::Marker& begin_recording(const PrimaryContext& context, CUstream stream,
                                   const void* owner);

  [[nodiscard]] bool drained() const noexcept;
  [[nodiscard]] bool is_due(const Retired& retired) const noexcept;
  void run();
  void destroy(const std::deque<Retired>::iterator& retired, std::unique_lock<std::mutex>& lock);
  void release_next(std::deque<Release>& releases, std::unique_lock<std::mutex>& lock);

  // A forked child lacks the thread, cannot use CUDA, and may find the mutex held.
  os::ProcessMark mark_;
  const Driver& driver_;
  std::mutex mutex_;  // Never held across a call that may wait for the GPU.
  std::condition_variable changed_;
  Backlog backlog_;
  std::deque<Retired> retired_;
  std::deque<Release> releases_;
  std::deque<Release> stalling_;
  std::size_t untrimmed_bytes_ = 0;  // Added to `stalling_` since the last flush.
  Activity activity_ = Activity::none;
  bool flushing_ = false;  // Set until `stalling_` is empty.
  bool stopped_ = false;
  bool reported_failure_ = false;
  std::thread thread_;
};

}  // namespace symmem::gpu
