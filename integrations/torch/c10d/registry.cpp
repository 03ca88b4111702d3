#include "c10d/registry.hpp"

#include <atomic>
#include <mutex>
#include <vector>

#include "c10d/fork_guard.hpp"

namespace symmem::pytorch::distributed {
namespace {

class Members {
 public:
  /// A forked child gets an empty list. No instance is destroyed, since threads outlive `exit`.
  static Members& of_this_process() {
    static std::atomic<Members*> current = nullptr;
    Members* known = current;
    if (known != nullptr && known->fork_guard_.is_here()) return *known;
    auto fresh = std::make_unique<Members>();
    return current.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
  }

  void add(const std::shared_ptr<Registered>& member) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(all_, [](const auto& known) { return known.expired(); });
    all_.push_back(member);
  }

  void settle() {
    std::unique_lock lock(mutex_);
    const auto all = all_;
    lock.unlock();
    for (const auto& known : all) {
      if (const auto member = known.lock()) member->settle();
    }
  }

 private:
  ForkGuard fork_guard_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Registered>> all_;
};

}  // namespace

void add_to_registry(const std::shared_ptr<Registered>& member) {
  Members::of_this_process().add(member);
  listen_for_faults(member);
}

void settle_communicators() { Members::of_this_process().settle(); }

}  // namespace symmem::pytorch::distributed
