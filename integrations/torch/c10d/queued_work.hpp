#pragma once

#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>

#include "c10d/fork_guard.hpp"
#include "c10d/gpu_results.hpp"
#include "c10d/hold.hpp"
#include "c10d/observed_work.hpp"
#include "c10d/postings.hpp"

namespace symmem::pytorch::distributed {

/// A GPU call, between two points of a stream. As it is, it serves a synchronous call that the
/// flight recorder follows. That runs on the caller's stream, so there is nothing to wait for.
class QueuedWork : public ObservedWork {
 public:
  /// Make it just before the call is queued on `stream`. `group` is the one that it is made on.
  QueuedWork(c10d::OpType type, const Label& label, c10::Stream stream, bool captured,
             const std::shared_ptr<Hold>& hold, Group Groups::* group)
      : ObservedWork(hold->groups().collectives.rank(), type, label),
        hold_(hold),
        group_(group),
        done_(make_event(label.timed && !captured)),
        captured_(captured) {
    if (!label.timed || captured) return;
    started_ = make_event(/*timed=*/true);
    started_->record(stream);
  }

  /// Call it once the call has been queued, and before the work is handed out.
  virtual void mark_end(c10::Stream stream) { done_->record(stream); }

  bool isCompleted() override {
    fork_guard_.require_here();
    return done_->query();
  }

  bool isSuccess() const override { return !exception(); }

  std::exception_ptr exception() const override {
    return outcome_of([&] {
      fork_guard_.require_here();
      require_kept();
      const auto hold = hold_.lock();
      if (const auto fault = hold ? fault_in(*hold) : std::nullopt) throw_fault(*fault);
    });
  }

  bool wait(std::chrono::milliseconds /*timeout*/) override {
    Work::synchronize();
    return true;
  }

  float getDuration() const override {
    fork_guard_.require_here();
    require_duration(started_ && done_->query());
    return static_cast<float>(started_->elapsedTime(*done_));
  }

 protected:
  void require_kept() const {
    if (posting_) postings_->require_kept(*posting_);
  }

  [[nodiscard]] std::optional<Error> fault_in(const Hold& hold) const {
    return (hold.groups().*group_).status();
  }

  // NOLINTBEGIN(readability-identifier-naming): named as private members are.
  ForkGuard fork_guard_;
  std::weak_ptr<Hold> hold_;
  Group Groups::* group_;
  std::shared_ptr<c10::Event> done_;
  std::shared_ptr<Postings> postings_;
  std::shared_ptr<const Posting> posting_;  // Null except for messages.
                                            // NOLINTEND(readability-identifier-naming)

 private:
  static std::shared_ptr<c10::Event> make_event(bool timed) {
    constexpr auto kTiming = static_cast<c10::EventFlag>(1);  // Its name differs by version.
    return std::make_shared<c10::Event>(c10::kCUDA,
                                        timed ? kTiming : c10::EventFlag::PYTORCH_DEFAULT);
  }

  void report_to(const ResultFuture& future) final {
    using c10d::WorkResult;
    fork_guard_.require_here();
    if (captured_) {  // It runs only in replays.
      publish(future, WorkResult::UNKNOWN);
      return;
    }
    const auto poll = [done = done_, weak = hold_, group = group_, postings = postings_,
                       posting = posting_]() -> std::optional<WorkResult> {
      const auto hold = weak.lock();
      if (!hold) return WorkResult::UNKNOWN;
      const c10::DeviceGuard on_gpu(done->device());  // Or CUDA may make a context on GPU 0.
      const bool ended = done->query();  // Read first: a call may end because it has failed.
      if (posting) postings->require_kept(*posting);
      const std::optional<Error> fault = (hold->groups().*group).status();
      if (ended && (!fault || hold->holds_failed_calls())) return WorkResult::SUCCESS;
      return fault ? std::optional(result_of(fault->code())) : std::nullopt;
    };
    watch_gpu_result(poll, future);
  }

  std::shared_ptr<c10::Event> started_;  // Null unless the call is timed.
  bool captured_;
};

}  // namespace symmem::pytorch::distributed
