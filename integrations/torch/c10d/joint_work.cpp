#include "c10d/joint_work.hpp"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <memory>
#include <mutex>
#include <utility>

#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>

namespace symmem::pytorch::distributed {

void JointWork::start(std::vector<WorkHandle> parts) {
  parts_ = std::move(parts);
  state_ = State::started;
  if (const ResultFuture listener = take_listener()) report_parts_to(listener);
}

const std::vector<WorkHandle>& JointWork::parts() const {
  State state = State::open;
  if (state_.compare_exchange_strong(state, State::abandoned)) give_up();
  TORCH_CHECK_WITH(DistBackendError, state == State::started,
                   "symmem: this message was not carried out, since its batch has not ended. An "
                   "exception may have interrupted the batch; within one, use isend and irecv");
  return parts_;
}

bool JointWork::isCompleted() {
  return std::ranges::all_of(parts(), [](const WorkHandle& part) { return part->isCompleted(); });
}

std::exception_ptr JointWork::exception() const {
  return outcome_of([&] {
    for (const WorkHandle& part : parts()) {
      if (const std::exception_ptr error = part->exception()) std::rethrow_exception(error);
    }
  });
}

bool JointWork::wait(std::chrono::milliseconds timeout) {
  for (const WorkHandle& part : parts()) part->wait(timeout);
  Work::synchronize();
  return true;
}

void JointWork::synchronize() {
  for (const WorkHandle& part : parts()) part->synchronize();
  Work::synchronize();
}

void JointWork::blockCurrentStream() {
  for (const WorkHandle& part : parts()) part->blockCurrentStream();
}

Tensors JointWork::result() {
  Tensors all;
  for (const WorkHandle& part : parts()) std::ranges::move(part->result(), std::back_inserter(all));
  return all;
}

c10::intrusive_ptr<c10::ivalue::Future> JointWork::getFuture() {
  using c10::ivalue::Future;
  if (parts().size() == 1) return parts_.front()->getFuture();

  std::vector<c10::intrusive_ptr<Future>> futures;
  std::vector<c10::Device> gpus;
  for (const WorkHandle& part : parts_) {
    std::ranges::copy(futures.emplace_back(part->getFuture())->devices(), std::back_inserter(gpus));
  }
  const auto joint = c10::make_intrusive<Future>(c10::ListType::ofTensors(), std::move(gpus));
  const auto left = std::make_shared<std::atomic<std::size_t>>(futures.size() + 1);
  const auto count_down = [=, results = result()] {
    if (--*left != 0) return;
    // These waits end at once, but put the current stream behind each part.
    const std::exception_ptr error = outcome_of([&] {
      for (const auto& future : futures) future->waitAndThrow();
    });
    error ? joint->setError(error) : joint->markCompleted(results);
  };
  for (const auto& future : futures) future->addCallback([=](Future&) { count_down(); });
  count_down();
  return joint;
}

std::uint64_t JointWork::getSequencenumber() const {
  return parts().empty() ? 0 : parts_.front()->getSequencenumber();
}

float JointWork::getDuration() const {
  float longest = 0;
  for (const WorkHandle& part : parts()) longest = std::max(longest, part->getDuration());
  return longest;
}

// `start` and `parts` change the state and then take the listener, so none is left behind.
void JointWork::report_to(const ResultFuture& future) {
  std::unique_lock lock(mutex_);
  const State state = state_;
  if (state == State::open) {
    listener_ = future;
    return;
  }
  lock.unlock();
  state == State::started ? report_parts_to(future) : publish(future, c10d::WorkResult::COMM_ERROR);
}

void JointWork::report_parts_to(const ResultFuture& future) const {
  struct Tally {
    std::atomic<std::size_t> left;
    std::atomic<c10d::WorkResult> result = c10d::WorkResult::SUCCESS;
  };
  const auto tally = std::make_shared<Tally>();
  tally->left = parts_.size() + 1;
  const auto count = [=](c10d::WorkResult result) {
    if (result != c10d::WorkResult::SUCCESS) tally->result = result;
    if (--tally->left == 0) publish(future, tally->result);
  };
  for (const WorkHandle& part : parts_) {
    part->getFutureResult()->addCallback([=](c10::ivalue::Future& ended) {
      count(static_cast<c10d::WorkResult>(ended.value().toInt()));
    });
  }
  count(c10d::WorkResult::SUCCESS);
}

ResultFuture JointWork::take_listener() const {
  const std::scoped_lock lock(mutex_);
  return std::move(listener_);
}

void JointWork::give_up() const {
  if (const ResultFuture listener = take_listener())
    publish(listener, c10d::WorkResult::COMM_ERROR);
}

}  // namespace symmem::pytorch::distributed
