#include "os/exit.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <utility>

namespace symmem::os {
namespace {

constinit std::atomic<bool> handler_has_run = false;
constinit thread_local bool thread_is_exiting = false;

/// Detects `exit` early: `exit` destroys its caller's thread-local objects before any static one.
/// An `atexit` handler would run too late, because a static that holds a group registers its
/// destructor after the group is made.
struct Sentinel {
  ~Sentinel() { thread_is_exiting = true; }
};

/// Only the main thread gets a sentinel. On another thread it would mistake that thread's end for
/// the process's.
bool post_sentinel_on_main_thread() noexcept {
  if (::syscall(SYS_gettid) != ::getpid()) return false;
  [[maybe_unused]] thread_local const Sentinel sentinel;
  return true;
}

[[maybe_unused]] const bool kPostedAtLoad = post_sentinel_on_main_thread();

}  // namespace

bool is_exiting() noexcept { return thread_is_exiting || handler_has_run; }

void watch_for_exit() noexcept {
  post_sentinel_on_main_thread();  // A forked child may have another main thread than its parent.
  (void)std::atexit([] { handler_has_run = true; });
}

void abandon(std::shared_ptr<void> resource) noexcept {
  struct Node {
    std::shared_ptr<void> resource;
    const Node* next = nullptr;
  };
  static constinit std::atomic<const Node*> newest = nullptr;  // Leak checkers can reach them all.
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): destroying the resource is no way out.
  auto* node = new Node{std::move(resource)};
  node->next = newest.exchange(node);
}

}  // namespace symmem::os
