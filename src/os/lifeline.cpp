#include "os/lifeline.hpp"

#include <cerrno>

namespace symmem::os {
namespace {

/// Testing a file lock is a system call, so a lifeline's watchers together make only one in each
/// such period.
constexpr std::chrono::milliseconds kProbePeriod{100};

}  // namespace

void Lifeline::take(const FileLocks& file, int byte) noexcept {
  pthread_mutexattr_t attributes;
  ::pthread_mutexattr_init(&attributes);
  ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  ::pthread_mutex_init(&mutex_, &attributes);
  ::pthread_mutexattr_destroy(&attributes);
  ::pthread_mutex_lock(&mutex_);
  locked_ = file.lock(byte);
  state_.store(State::held);
}

void Lifeline::let_go() noexcept {
  leave();
  ::pthread_mutex_unlock(&mutex_);
}

void Lifeline::leave() noexcept { state_.store(State::cut); }

bool Lifeline::taken() const noexcept { return state_.load() != State::untaken; }

bool Lifeline::cut(const FileLocks& file, int byte) noexcept {
  const State state = state_.load();
  if (state != State::held) return state == State::cut;
  if (!mutex_is_free() && !(locked_ && probe_is_due() && file.is_free(byte))) return false;
  leave();
  return true;
}

bool Lifeline::mutex_is_free() noexcept {
  const int result = ::pthread_mutex_trylock(&mutex_);
  if (result == EOWNERDEAD) {
    ::pthread_mutex_consistent(&mutex_);
  } else if (result != 0) {
    return false;
  }
  let_go();
  return true;
}

// The last process to probe may be in another time namespace, so `probed_at_` can lie in the
// future.
bool Lifeline::probe_is_due() noexcept {
  const Clock::time_point now = Clock::now();
  if (std::chrono::abs(now - probed_at_.load(std::memory_order_relaxed)) < kProbePeriod) {
    return false;
  }
  probed_at_.store(now, std::memory_order_relaxed);
  return true;
}

}  // namespace symmem::os
