#pragma once

#include <cstdint>
#include <list>

#include "backend/gpu/driver/scope.hpp"

namespace symmem::gpu {

/// Tracks the work that symmem has queued and not yet seen finish, with one event behind it on each
/// stream. It never uses a stream again, so the stream's owner may destroy it. The caller provides
/// the locking.
class Backlog {
 public:
  struct Marker {
    PrimaryContext context;
    unsigned long long stream;  // Its `stream_id`.
    const void* owner;          // The group whose work it follows, or null.
    std::uint64_t epoch;
    CUevent event;
    int recorders = 0;  // Threads that are queuing work now, and will record the event after it.
  };

  explicit Backlog(const Driver& driver) : driver_(driver) {}

  /// The marker to record after more work on a stream.
  Marker& marker(const PrimaryContext& context, unsigned long long stream, const void* owner);

  /// Makes `stream` wait for the work that `owner` has queued so far.
  void follow(const void* owner, CUstream stream) const;

  /// Ends the current epoch and returns its number. Later work gets new markers, so a busy stream
  /// cannot keep an epoch from finishing.
  std::uint64_t end_epoch() noexcept { return epoch_++; }

  /// Drops the markers whose work has finished. A marker whose query fails is kept, because this
  /// may be the thread of a host callback, where CUDA calls fail.
  void poll() noexcept { forget(/*broken_too=*/false); }

  /// Also drops the markers whose query fails. Only for a thread of symmem's own, where an error
  /// means that the context will run nothing more.
  void poll_and_forget_broken() noexcept { forget(/*broken_too=*/true); }

  [[nodiscard]] bool empty() const noexcept { return markers_.empty(); }

  [[nodiscard]] bool finished(std::uint64_t epoch) const noexcept {
    return markers_.empty() || markers_.front().epoch > epoch;
  }

  [[nodiscard]] bool has_work_of(const void* owner) const noexcept;

 private:
  void forget(bool broken_too) noexcept;

  const Driver& driver_;
  std::list<Marker> markers_;  // Oldest first.
  std::uint64_t epoch_ = 0;
};

}  // namespace symmem::gpu
