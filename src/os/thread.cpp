#include "os/thread.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <system_error>
#include <utility>

#include "os/system_call.hpp"

namespace symmem::os {
namespace {

/// Blocks signals in the creating thread. The new thread inherits that mask, so it has them blocked
/// from its first instruction.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    ::sigfillset(&blocked);
    for (const int crash : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&blocked, crash);
    ::pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

constinit thread_local ThreadId known_id = 0;

[[maybe_unused]] const int kForkHook = ::pthread_atfork(nullptr, nullptr, [] { known_id = 0; });

}  // namespace

std::thread start_thread(const char* name, std::function<void()> body) {
  const BlockedSignals blocked;
  try {
    return std::thread([name, body = std::move(body)] {
      ::pthread_setname_np(::pthread_self(), name);
      body();
    });
  } catch (const std::system_error& error) {
    fail_to("start a thread", error.code().value());
  }
}

ThreadId this_thread_id() noexcept {
  if (known_id == 0) [[unlikely]] {
    known_id = static_cast<ThreadId>(::syscall(SYS_gettid));  // glibc 2.28 has no wrapper.
  }
  return known_id;
}

bool thread_lives(ThreadId thread) noexcept {
  return ::syscall(SYS_tgkill, ::getpid(), thread, 0) == 0 || errno != ESRCH;
}

}  // namespace symmem::os
