#include "base/progress.hpp"

#include <pthread.h>

#include <algorithm>
#include <vector>

#include <symmem/network.hpp>

namespace symmem::progress {
namespace {

using WeakHook = std::weak_ptr<const Hook>;

// Other thread-local destructors may wait after the `Hooks` are destroyed, so access goes through a
// pointer that is then null.
struct Hooks;
thread_local Hooks* hooks = nullptr;

struct Hooks {
  Hooks() { hooks = this; }
  Hooks(const Hooks&) = delete;
  Hooks& operator=(const Hooks&) = delete;
  ~Hooks() { hooks = nullptr; }

  std::vector<WeakHook> all;
  bool running = false;
};

// A forked child must not use its parent's connections.
[[maybe_unused]] const int kForkHook = ::pthread_atfork(nullptr, nullptr, [] {
  if (hooks != nullptr) std::ranges::fill(hooks->all, WeakHook());
});

}  // namespace

void register_hook(const std::shared_ptr<const Hook>& hook) {
  thread_local Hooks own;
  if (hooks == nullptr || own.running) return;
  std::erase_if(own.all,
                [&](const WeakHook& weak) { return weak.expired() || weak.lock() == hook; });
  own.all.emplace_back(hook);
}

bool has_hooks() noexcept {
  return hooks != nullptr && !hooks->running &&
         !std::ranges::all_of(hooks->all, &WeakHook::expired);
}

void make() noexcept {
  if (!has_hooks()) return;
  hooks->running = true;
  for (const WeakHook& weak : hooks->all) {
    if (const auto hook = weak.lock()) (*hook)();
  }
  hooks->running = false;
}

}  // namespace symmem::progress

void symmem::drive_networks() noexcept { progress::make(); }
