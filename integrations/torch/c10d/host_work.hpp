#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>
#include <c10/core/DeviceGuard.h>

#include "c10d/fork_guard.hpp"
#include "c10d/observed_work.hpp"
#include "c10d/registry.hpp"
#include "c10d/worker.hpp"

namespace symmem::pytorch::distributed {

/// Work that threads carry out in `parts` parts. It ends with the last, and keeps the first error.
class HostWork : public ObservedWork {
 public:
  HostWork(int rank, c10d::OpType type, const Label& label, Tensors results, std::size_t parts = 1)
      : ObservedWork(rank, type, label), results_(std::move(results)), parts_(parts) {
    if (!results_.empty() && results_[0].is_cuda()) gpu_ = results_[0].device();
    future_ = c10::make_intrusive<c10::ivalue::Future>(
        c10::ListType::ofTensors(), gpu_ ? std::vector{*gpu_} : std::vector<c10::Device>());
    mark_start();
  }

  /// The call's duration starts now, and not when the work was made.
  void mark_start() {
    if (label().timed) start_ = Clock::now();
  }

  /// Runs the future's callbacks, if this part is the last.
  void end_part(const std::exception_ptr& error = nullptr) {
    ResultFuture listener;
    {
      const std::scoped_lock lock(mutex_);
      if (!error_) error_ = error;
      if (--parts_ != 0) return;
      if (label().timed) duration_ = Clock::now() - start_;
      listener = std::move(listener_);
    }
    if (listener) publish(listener, result_of(error_));
    if (error_) {
      future_->setError(error_);
    } else {
      // Callbacks run with this device current, and a worker's is any.
      const c10::OptionalDeviceGuard on_gpu(gpu_);
      future_->markCompleted(results_);
    }
    finish(error_);
  }

  /// Lets `wait` run this task itself. Call it before the work is handed out.
  void offer(Worker::Ticket task) { task_ = std::move(task); }

  bool wait(std::chrono::milliseconds timeout) override {
    fork_guard_.require_here();
    if (timeout == kNoTimeout) task_.claim();
    const bool ended = for_the_program([&] { return await(timeout); });
    TORCH_CHECK_WITH(DistBackendError, ended, "symmem: timeout: the work is not done after ",
                     timeout.count(), " ms");
    return true;
  }

  Tensors result() override { return results_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future_; }

  float getDuration() const override {
    const std::scoped_lock lock(mutex_);
    require_duration(parts_ == 0);
    return duration_.count();
  }

 protected:
  [[nodiscard]] const Tensors& results() const { return results_; }

  [[nodiscard]] const ForkGuard& fork_guard() const { return fork_guard_; }

  /// False if `timeout` has passed, which is no fault.
  virtual bool await(std::chrono::milliseconds timeout) { return Work::wait(timeout); }

 private:
  using Clock = std::chrono::steady_clock;

  void report_to(const ResultFuture& future) final {
    std::unique_lock lock(mutex_);
    if (parts_ != 0) {
      listener_ = future;
      return;
    }
    lock.unlock();
    publish(future, result_of(error_));
  }

  ForkGuard fork_guard_;
  Tensors results_;
  std::optional<c10::Device> gpu_;
  std::size_t parts_;
  std::exception_ptr error_;
  Clock::time_point start_;
  std::chrono::duration<float, std::milli> duration_ = {};
  ResultFuture listener_;
  Worker::Ticket task_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

}  // namespace symmem::pytorch::distributed
