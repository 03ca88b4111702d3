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
#include "c10d/operation.hpp"
#include "c10d/registry.hpp"
#include "c10d/worker.hpp"

namespace symmem::pytorch::distributed {

/// Work that threads carry out in `parts` parts. It ends with the last, and keeps the first error.
class HostWork : public c10d::Work {
 public:
  HostWork(int rank, c10d::OpType type, Tensors results, std::size_t parts = 1)
      : Work(rank, type), results_(std::move(results)), parts_(parts) {
    if (!results_.empty() && results_[0].is_cuda()) gpu_ = results_[0].device();
    future_ = c10::make_intrusive<c10::ivalue::Future>(
        c10::ListType::ofTensors(), gpu_ ? std::vector{*gpu_} : std::vector<c10::Device>());
  }

  /// Runs the future's callbacks, if this part is the last.
  void end_part(const std::exception_ptr& error = nullptr) {
    {
      const std::scoped_lock lock(mutex_);
      if (!error_) error_ = error;
      if (--parts_ != 0) return;
    }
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

  bool wait(std::chrono::milliseconds timeout) final {
    fork_guard_.require_here();
    if (timeout == kNoTimeout) task_.claim();
    const bool ended = for_the_program([&] { return await(timeout); });
    TORCH_CHECK_WITH(DistBackendError, ended, "symmem: timeout: the work is not done after ",
                     timeout.count(), " ms");
    return true;
  }

  Tensors result() override { return results_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future_; }

 protected:
  /// False if `timeout` has passed, which is no fault.
  virtual bool await(std::chrono::milliseconds timeout) { return Work::wait(timeout); }

 private:
  ForkGuard fork_guard_;
  Tensors results_;
  std::optional<c10::Device> gpu_;
  std::size_t parts_;
  std::exception_ptr error_;
  Worker::Ticket task_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

}  // namespace symmem::pytorch::distributed
