#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "c10d/communicator.hpp"
#include "c10d/gpu_results.hpp"
#include "c10d/registry.hpp"

namespace symmem::pytorch::distributed {

/// A process group's abort hooks. Each runs once after a fault: before the program gets the
/// exception, or aborts the group. That is in the program's own thread, since a hook
/// may need the GIL.
class AbortHooks final : public Registered {
 public:
  using Hook = std::function<void()>;

  void add(std::int64_t id, Hook hook) {
    const std::scoped_lock lock(mutex_);
    hooks_[id].swap(hook);  // The hook that it replaces is dropped outside the lock.
  }

  void remove(std::int64_t id) {
    decltype(hooks_)::node_type removed;
    const std::scoped_lock lock(mutex_);
    removed = hooks_.extract(id);
  }

  void watch(const std::shared_ptr<Communicator>& communicator) {
    const std::scoped_lock lock(mutex_);
    watched_.push_back(communicator);
  }

  void run_if_failed() {
    std::unique_lock lock(mutex_);
    const auto watched = watched_;
    lock.unlock();
    for (const auto& weak : watched) {
      if (const auto communicator = weak.lock(); communicator && communicator->status()) run();
    }
  }

  void note_told() override { run_if_failed(); }

 private:
  /// A hook that throws only warns, so that it hides neither the fault nor the other hooks.
  void run() {
    publish_gpu_results();  // The flight recorder's hook writes its trace.
    std::unique_lock lock(mutex_);
    const auto hooks = std::exchange(hooks_, {});
    lock.unlock();
    for (const auto& [id, hook] : hooks) {
      try {
        hook();
      } catch (const std::exception& error) {
        TORCH_WARN("symmem: abort hook ", id, " has failed: ", error.what());
      }
    }
  }

  std::mutex mutex_;
  std::map<std::int64_t, Hook> hooks_;
  std::vector<std::weak_ptr<Communicator>> watched_;
};

}  // namespace symmem::pytorch::distributed
