#pragma once

#include <cstdint>
#include <exception>
#include <mutex>

#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>

#include "c10d/operation.hpp"
#include "errors.hpp"

namespace symmem::pytorch::distributed {

/// A future that holds a `c10d::WorkResult`.
using ResultFuture = c10::intrusive_ptr<c10::ivalue::Future>;

/// Runs the future's callbacks, so hold no lock.
inline void publish(const ResultFuture& future, c10d::WorkResult result) {
  future->markCompleted(static_cast<std::int64_t>(result));
}

inline c10d::WorkResult result_of(ErrorCode fault) {
  return fault == ErrorCode::timeout ? c10d::WorkResult::TIMEOUT : c10d::WorkResult::COMM_ERROR;
}

/// For a call that has thrown `error`, as `throw_for_pytorch` words it, or nothing.
inline c10d::WorkResult result_of(const std::exception_ptr& error) {
  if (!error) return c10d::WorkResult::SUCCESS;
  try {
    std::rethrow_exception(error);
  } catch (const TimeoutError&) {
    return c10d::WorkResult::TIMEOUT;
  } catch (const std::exception&) {
    return c10d::WorkResult::COMM_ERROR;
  }
}

/// A work that tells PyTorch's flight recorder how its call has ended. It does nothing for that
/// until it is asked.
class ObservedWork : public c10d::Work {
 public:
  ObservedWork(int rank, c10d::OpType type, const Label& label) : Work(rank, type), label_(label) {}

  std::uint64_t getSequencenumber() const override { return label_.number; }

  // NOLINTNEXTLINE(modernize-use-override): older versions of PyTorch lack it.
  bool hasFutureResult() const { return true; }

  /// Asking is not waiting: it starts no deadline, and abandons no batch.
  ResultFuture getFutureResult() final {
    std::call_once(asked_, [&] {
      result_ = c10::make_intrusive<c10::ivalue::Future>(c10::IntType::get());
      report_to(result_);
    });
    return result_;
  }

 protected:
  /// Sees to it that the result is published once the call has ended. It is called at most once.
  virtual void report_to(const ResultFuture& future) = 0;

  [[nodiscard]] const Label& label() const { return label_; }

  void require_duration(bool ended) const {
    TORCH_CHECK(label_.timed, "symmem: this call was not timed; set TORCH_NCCL_ENABLE_TIMING=1");
    TORCH_CHECK(ended, "symmem: a call has no duration until it has ended");
  }

 private:
  Label label_;
  std::once_flag asked_;
  ResultFuture result_;
};

}  // namespace symmem::pytorch::distributed
