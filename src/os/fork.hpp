// A forked child has its parent's memory and none of its other threads. Whatever those threads
// had locked stays locked, and whatever the parent shares with peers is still the parent's.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace symmem::os {

/// As a member, it tells whether its object was made by this process. That takes no system call.
class ProcessMark {
 public:
  [[nodiscard]] bool inherited() const noexcept {
    return generation_ != forks_->load(std::memory_order_relaxed);
  }

 private:
  static std::atomic<std::uint32_t> forks;  // How many forks led to this process.
  static const int kForkHook;

  // `forks` is not exported, so code outside the shared library, such as a test, reads it through
  // this pointer.
  const std::atomic<std::uint32_t>* forks_ = &forks;
  std::uint32_t generation_ = forks.load(std::memory_order_relaxed);
};

/// Like `immortal`, but a forked child gets a new `T`.
template <class T>
T& per_process() {
  struct Instance {
    ProcessMark mark;
    T value;
    const Instance* parents = nullptr;  // The parent's instance, kept reachable for leak checkers.
  };
  static constinit std::atomic<Instance*> current{nullptr};

  Instance* seen = current.load();
  while (seen == nullptr || seen->mark.inherited()) {
    auto fresh = std::make_unique<Instance>();
    fresh->parents = seen;
    if (current.compare_exchange_strong(seen, fresh.get())) return fresh.release()->value;
  }
  return seen->value;
}

}  // namespace symmem::os
