#include "interrupt.hpp"

#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <future>
#include <mutex>
#include <thread>

namespace symmem::python {
namespace {

constexpr auto kSignalCheckPeriod = std::chrono::milliseconds(20);

/// A thread that calls `Group::abort`, which a signal handler may not.
class Aborter {
 public:
  Aborter() {
    sem_init(&wake_, 0, 0);
    std::thread([this] { run(); }).detach();
  }

  /// Returns the group that was watched before.
  Group* watch(Group* group, int presses) {
    const std::scoped_lock lock(mutex_);
    presses_left_.store(presses, std::memory_order_relaxed);
    return std::exchange(group_, group);
  }

  /// Safe in a signal handler. The semaphore orders the count before the thread's load.
  void press() noexcept {
    presses_left_.fetch_sub(1, std::memory_order_relaxed);
    sem_post(&wake_);
  }

 private:
  [[noreturn]] void run() {
    while (true) {
      sem_wait(&wake_);
      const std::scoped_lock lock(mutex_);
      if (group_ != nullptr && presses_left_.load(std::memory_order_relaxed) <= 0) {
        group_->abort("interrupted by Ctrl-C");
      }
    }
  }

  sem_t wake_{};
  std::mutex mutex_;
  Group* group_ = nullptr;
  std::atomic<int> presses_left_ = 1;
};

// Made on first use and never destroyed. A forked child has no such thread, and makes its own.
Aborter* aborter = nullptr;
thread_local bool on_main_thread = syscall(SYS_gettid) == getpid();
thread_local PyObject* deferred = nullptr;  // Raw, since a thread ends without the GIL.

[[maybe_unused]] const int kInterruptForkHook = pthread_atfork(nullptr, nullptr, [] {
  aborter = nullptr;
  on_main_thread = true;
});

void on_interrupt(int number) {
  const int saved = errno;
  PyErr_SetInterruptEx(number);  // All that Python's own handler does.
  if (aborter != nullptr) aborter->press();
  errno = saved;
}

/// How many presses of Ctrl-C abort a call; 0 if SIGINT is ignored or ends the process.
int presses_to_abort() {
  // `signal.getsignal` wraps this one in microseconds of enum look-up.
  static const auto builtin = [](const char* name) {
    return nb::getattr(nb::module_::import_("_signal"), name).release();
  };
  static const nb::handle kGetHandler = builtin("getsignal");
  static const nb::handle kDefaultHandler = builtin("default_int_handler");

  const nb::object handler = kGetHandler(SIGINT);
  if (handler.is(kDefaultHandler)) return 1;
  return PyCallable_Check(handler.ptr()) != 0 ? 2 : 0;
}

/// Calls `step`, which should take about `kSignalCheckPeriod`, until it returns true.
template <class Step>
void repeat_interruptibly(const Step& step) {
  while (true) {
    const bool done = raising_deferred([&] {
      const Unlocked unlocked;
      return step();
    });
    if (done) return;
    check_signals();
  }
}

}  // namespace

void defer(const nb::python_error& error) {
  if (deferred == nullptr) deferred = error.value().inc_ref().ptr();
}

void raise_deferred() {
  if (deferred == nullptr) return;
  const nb::object raised = nb::steal(std::exchange(deferred, nullptr));
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
  throw nb::python_error();
}

AbortOnInterrupt::AbortOnInterrupt(Group& group) {
  const int presses = on_main_thread ? presses_to_abort() : 0;
  if (presses == 0) return;
  if (aborter == nullptr) aborter = new Aborter;
  outer_ = aborter->watch(&group, presses);

  // The handler stays only for the call, so the program may set its own at any other time.
  struct sigaction action = {};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGINT, &action, &displaced_);
  armed_ = true;
}

AbortOnInterrupt::~AbortOnInterrupt() {
  if (!armed_) return;
  sigaction(SIGINT, &displaced_, nullptr);
  aborter->watch(outer_, 1);
}

void wait_abandonably(std::function<void()> wait) {
  if (!on_main_thread) {
    raising_deferred([&] {
      const Unlocked unlocked;
      wait();
    });
    return;
  }

  std::packaged_task<void()> task(std::move(wait));
  std::future<void> outcome = task.get_future();
  std::thread(std::move(task)).detach();
  repeat_interruptibly([&] {
    drive_networks();
    return outcome.wait_for(kSignalCheckPeriod) == std::future_status::ready;
  });
  outcome.get();
}

void poll_interruptibly(const std::function<bool()>& done) {
  repeat_interruptibly([&] {
    const auto pause = std::chrono::steady_clock::now() + kSignalCheckPeriod;
    while (!done()) {
      if (std::chrono::steady_clock::now() >= pause) return false;
      drive_networks();
      std::this_thread::yield();
    }
    return true;
  });
}

}  // namespace symmem::python
