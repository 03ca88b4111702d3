#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>
#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "c10d/queued_work.hpp"
#include "c10d/registry.hpp"
#include "deadline.hpp"

namespace symmem::pytorch::distributed {

/// How long a thread that waits for the GPU sleeps between two polls.
inline constexpr std::chrono::microseconds kGpuPause{20};

/// What has been queued on PyTorch's current stream so far. As with NCCL, waiting for it holds back
/// a stream and not the host, and its future is complete at once and carries the stream's order.
/// A call that has failed does not complete before the program has been told.
class CudaWork final : public QueuedWork {
 public:
  template <class... Arguments>
  explicit CudaWork(Tensors results, const Arguments&... call)
      : QueuedWork(call...), results_(std::move(results)) {}

  void mark_end(c10::Stream stream) override {
    QueuedWork::mark_end(stream);
    future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                       std::vector{stream.device()});
    future_->markCompleted(results_);
  }

  /// `callback` runs whenever the program makes something depend on this work. Call it before the
  /// work is handed out.
  void on_use(std::function<void(const std::shared_ptr<c10::Event>& done)> callback) {
    on_use_ = std::move(callback);
  }

  /// Makes the first use of this work start its messages' deadlines. Call it before the work is
  /// handed out.
  void set_posting(std::shared_ptr<Postings> postings, std::shared_ptr<const Posting> posting) {
    postings_ = std::move(postings);
    posting_ = std::move(posting);
  }

  /// With a timeout, the host waits instead.
  bool wait(std::chrono::milliseconds timeout) override {
    if (timeout == kNoTimeout) {
      synchronize();
      return true;
    }
    for (Deadline deadline(timeout); !isCompleted(); std::this_thread::sleep_for(kGpuPause)) {
      if (posting_) postings_->await_departed(*posting_);
      tell_if_failed();
      TORCH_CHECK_WITH(DistBackendError, !deadline.has_passed(),
                       "symmem: timeout: the GPU's work is not done after ", timeout.count(),
                       " ms");
    }
    require_kept();
    Work::synchronize();
    tell_if_failed();
    return true;
  }

  void synchronize() override {
    note_use();
    done_->block(c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(done_->device()));
    Work::synchronize();
    tell_if_failed();
  }

  void blockCurrentStream() override { synchronize(); }
  Tensors result() override { return results_; }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    note_use();
    return future_;
  }

 private:
  void note_use() const {
    fork_guard_.require_here();
    if (posting_) postings_->await(*posting_);
    require_kept();
    if (on_use_) on_use_(done_);
  }

  void tell_if_failed() const {
    const auto hold = hold_.lock();
    if (!hold) return;
    hold->resume();
    if (const auto fault = fault_in(*hold)) for_the_program([&] { hold->tell(*fault); });
  }

  Tensors results_;
  std::function<void(const std::shared_ptr<c10::Event>&)> on_use_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

}  // namespace symmem::pytorch::distributed
