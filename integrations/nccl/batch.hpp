// The calls between `ncclGroupStart` and `ncclGroupEnd`. A call outside a group is a batch of one.
#pragma once

#include <exception>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include <symmem/options.hpp>

#include "registry.hpp"

namespace symmem::nccl {

class Batch {
 public:
  using Step = std::function<void()>;

  // The kinds of step, in the order in which they run.

  /// A step that waits for other ranks. Each communicator's steps get a thread, since one thread
  /// may be driving those ranks too.
  void add_set_up(const Shared& communicator, Step step);
  /// A collective or a one-sided call. These keep their order.
  void add_work(const Shared& communicator, cudaStream_t stream, Work work);
  void add_message(const Shared& communicator, cudaStream_t stream, const Send& send);
  void add_message(const Shared& communicator, cudaStream_t stream, const Recv& receive);
  void add_closing(Step step) { closings_.push_back(std::move(step)); }

  /// For a batch that is dropped, or fails before it has run any step.
  void on_cancel(Step step) { cancellations_.push_back(std::move(step)); }

  /// Some step leaves work to the background.
  void note_in_progress() { in_progress_ = true; }

  /// Runs every step, and then throws the first error.
  ncclResult_t run();
  void cancel();

 private:
  /// The batch's steps for one communicator.
  struct Lane {
    Shared communicator;
    std::vector<Step> set_up;
    std::vector<Work> launches;
    std::vector<Send> sends;
    std::vector<Recv> receives;
    std::vector<cudaStream_t> streams;  // As in NCCL, every launch is on all of them.
  };

  Lane& lane_of(const Shared& communicator);
  Lane& lane_on(const Shared& communicator, cudaStream_t stream);
  void plan();
  static void require_own_streams(const Lane& one, const Lane& other);
  void run_set_up();
  void run_launches();
  void attempt(const auto& step);

  std::vector<Lane> lanes_;
  std::vector<Step> closings_;
  std::vector<Step> cancellations_;
  std::mutex error_mutex_;
  std::exception_ptr error_;
  bool in_progress_ = false;
};

/// Runs the body of a function that may be grouped. It checks the arguments and adds the steps.
ncclResult_t batched(const char* function, const std::function<void(Batch&)>& body) noexcept;

}  // namespace symmem::nccl
