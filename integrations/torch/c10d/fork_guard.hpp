#pragma once

#include <pthread.h>

#include <atomic>

#include <c10/util/Exception.h>

namespace symmem::pytorch::distributed {

/// Remembers which process made an object. A forked child inherits the object, but not its threads
/// or its place in a group, and its locks may be held for ever. So the child must leave it alone.
class ForkGuard {
 public:
  [[nodiscard]] bool is_here() const noexcept { return forks_ == forks(); }

  void require_here() const {
    TORCH_CHECK_WITH(DistBackendError, is_here(),
                     "symmem: a forked process cannot use its parent's process group");
  }

 private:
  /// A count that grows in each forked child. It is cheaper than `getpid`.
  static unsigned forks() noexcept {
    static std::atomic<unsigned> count = 0;
    [[maybe_unused]] static const int hook = pthread_atfork(nullptr, nullptr, [] { ++count; });
    return count.load(std::memory_order_relaxed);
  }

  unsigned forks_ = forks();
};

}  // namespace symmem::pytorch::distributed
