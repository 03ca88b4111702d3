#include "c10d/gpu_results.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include "c10d/driver.hpp"
#include "c10d/fork_guard.hpp"
#include "c10d/registry.hpp"
#include "c10d/worker.hpp"

namespace symmem::pytorch::distributed {
namespace {

/// Lets this thread query events while any thread captures a graph. Otherwise a query would
/// invalidate the capture.
class RelaxedCaptureMode {
 public:
  RelaxedCaptureMode() { exchange(); }
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;
  ~RelaxedCaptureMode() { exchange(); }

 private:
  void exchange() {
    static auto* const exchange_mode = reinterpret_cast<int (*)(int*)>(find_driver_call(
        "cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode"));
    exchange_mode(&mode_);
  }

  int mode_ = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED
};

class GpuResults final : public Registered {
 public:
  void watch(ResultPoll poll, ResultFuture future) {
    std::unique_lock lock(mutex_);
    if (closed_) {
      lock.unlock();
      publish(future, c10d::WorkResult::UNKNOWN);
      return;
    }
    running_.push_back({std::move(poll), std::move(future)});
    if (std::exchange(serving_, true)) return;
    lock.unlock();
    worker_.post([this](bool /*awaited*/) { serve(); });
  }

  // Calls may be added while the others are polled: a launch never waits for the queries.
  void note() {
    if (!fork_guard_.is_here()) return;
    const std::scoped_lock one_at_a_time(polling_);
    Calls running = take(running_);
    if (running.empty()) return;
    const RelaxedCaptureMode relaxed;
    Calls ended;
    for (auto next = running.begin(); next != running.end();) {
      const auto call = next++;
      if (outcome_of([&] { call->result = call->poll(); })) {
        call->result = c10d::WorkResult::COMM_ERROR;
      }
      if (call->result) ended.splice(ended.end(), running, call);
    }
    const std::scoped_lock lock(mutex_);
    running_.splice(running_.begin(), running);
    ended_.splice(ended_.end(), ended);
  }

  void publish_ended() {
    if (!fork_guard_.is_here()) return;
    note();
    Calls ended = take(ended_);
    if (ended.empty()) return;
    const RelaxedCaptureMode relaxed;  // The flight recorder's callback reads the events' times.
    for (; !ended.empty(); ended.pop_front()) {
      publish(ended.front().future, ended.front().result.value_or(c10d::WorkResult::UNKNOWN));
    }
  }

  // The thread must not be in CUDA, or in a callback, while the process exits.
  void settle() override {
    std::unique_lock lock(mutex_);
    closed_ = true;
    lock.unlock();
    closing_.notify_one();
    worker_.run([&] { publish_ended(); });
  }

 private:
  struct Call {
    ResultPoll poll;
    ResultFuture future;
    std::optional<c10d::WorkResult> result = {};
  };
  using Calls = std::list<Call>;

  static constexpr std::chrono::milliseconds kPause{50};

  Calls take(Calls& calls) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(calls, {});
  }

  void serve() {
    while (pause()) {
      publish_ended();
      const std::scoped_lock lock(polling_, mutex_);
      if (!running_.empty() || !ended_.empty()) continue;
      serving_ = false;
      return;
    }
  }

  /// False once the process exits.
  bool pause() {
    std::unique_lock lock(mutex_);
    return !closing_.wait_for(lock, kPause, [&] { return closed_; });
  }

  ForkGuard fork_guard_;  // A forked child can make no GPU call, and lacks the thread.
  Worker worker_;
  std::mutex polling_;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable closing_;
  Calls running_;
  Calls ended_;
  bool serving_ = false;
  bool closed_ = false;
};

/// Null until a result is asked for. It is never destroyed, since its thread outlives `exit`.
std::atomic<GpuResults*> gpu_results = nullptr;

}  // namespace

void watch_gpu_result(ResultPoll poll, ResultFuture future) {
  static std::once_flag made;
  std::call_once(made, [] {
    const auto& owner = *new auto(std::make_shared<GpuResults>());
    add_to_registry(owner);
    gpu_results = owner.get();
  });
  gpu_results.load()->watch(std::move(poll), std::move(future));
}

void note_gpu_results() {
  if (GpuResults* results = gpu_results) results->note();
}

void publish_gpu_results() {
  if (GpuResults* results = gpu_results) results->publish_ended();
}

}  // namespace symmem::pytorch::distributed
