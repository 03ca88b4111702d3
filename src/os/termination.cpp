#include "os/termination.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "os/doorbell.hpp"
#include "os/thread.hpp"

namespace symmem::os {
namespace {

struct Termination {
  std::atomic<pid_t> listener;  // The process that has the thread.
  std::atomic<int> signal;
  Doorbell doorbell;
};

constinit Termination termination{};

bool has_default_action(int signal) {
  struct sigaction action = {};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_DFL;
}

/// The kernel has restored the default action, unless this is called by a handler of the program's
/// that took its place.
void note_termination(int signal) {
  const int saved = errno;
  if (has_default_action(signal)) {
    if (termination.listener != ::getpid()) (void)::raise(signal);  // A forked child.
    termination.signal = signal;
    termination.doorbell.ring();
  }
  errno = saved;
}

/// The program runs on meanwhile. If it gets as far as `exit`, it must still end by the signal.
void outwait_termination() {
  constexpr int kMostSeconds = 60;
  if (termination.listener != ::getpid()) return;
  for (int slept = 0; termination.signal != 0 && slept < kMostSeconds; ++slept) ::sleep(1);
}

}  // namespace

void before_termination(void (*last_words)(std::string_view signal)) {
  termination.signal = 0;
  start_thread("symmem-signals", [last_words] {
    for (auto armed = termination.doorbell.arm(); termination.signal == 0;
         armed = termination.doorbell.arm()) {
      termination.doorbell.sleep(armed);
    }
    last_words(termination.signal == SIGINT ? "SIGINT" : "SIGTERM");
    ::kill(::getpid(), termination.signal);
  }).detach();
  termination.listener = ::getpid();
  (void)std::atexit(outwait_termination);

  struct sigaction action = {};
  action.sa_handler = note_termination;
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
  for (const int signal : {SIGTERM, SIGINT}) {
    if (has_default_action(signal)) ::sigaction(signal, &action, nullptr);
  }
}

}  // namespace symmem::os
