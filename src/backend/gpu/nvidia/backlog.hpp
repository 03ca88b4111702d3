#pragma once

#include <cstdint>
#include <list>

#include "backend/gpu/nvidia/scope.hpp"

namespace symmem::gpu {

/// The work that symmem has queued and not yet seen finish, as one event behind it on each stream.
/// It never touches a stream again, so the stream's owner may destroy it. The caller locks.
class Backlog {
 public:
  struct Marker {
    PrimaryContext context;
    unsigned long long stream;  // Its id: handles are reused, and some differ between threads.
    const void* owner;          // The group whose work it follows, or null.
    std::uint64_t epoch;
    CUevent event;
    int recorders = 0;  // Threads that are queuing work now, and will record the event after it.
  };

  explicit Backlog(const Driver& driver) : driver_(driver) {}

  /// The marker to record after more work on a stream.
  Marker& marker(const PrimaryContext& context, unsigned long long stream, const void* owner);

  /// Holds `stream` back until the work of `owner` so far is done.
  void follow(const void* owner, CUstream stream) const;

  /// Names the work so far. Later work gets new markers, so a busy stream cannot hold it up.
  std::uint64_t end_epoch() noexcept { return epoch_++; }

  /// Forgets the work that has finished. An error says nothing of that: this may be the thread of
  /// a host callback, which CUDA refuses to answer.
  void poll() noexcept { forget(/*broken_too=*/false); }

  /// For a thread of symmem's own, where an error means that the context runs nothing more.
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
