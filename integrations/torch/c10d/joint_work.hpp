#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <vector>

#include "c10d/observed_work.hpp"

namespace symmem::pytorch::distributed {

/// The work of a batch, which is that of all its parts. It exists from the batch's start, so that
/// no message is without a work, and has parts from the batch's end.
///
/// A batch that an exception has interrupted may never end, and later messages then land in it. So
/// whoever asks about an open batch abandons it, and gets an exception.
class JointWork final : public ObservedWork {
 public:
  explicit JointWork(int rank) : ObservedWork(rank, c10d::OpType::COALESCED, {}) {}
  JointWork(const JointWork&) = delete;
  JointWork& operator=(const JointWork&) = delete;
  ~JointWork() override { give_up(); }

  void start(std::vector<WorkHandle> parts);
  [[nodiscard]] bool is_abandoned() const { return state_ == State::abandoned; }

  bool isCompleted() override;
  bool isSuccess() const override { return !exception(); }
  std::exception_ptr exception() const override;
  bool wait(std::chrono::milliseconds timeout) override;
  void synchronize() override;
  void blockCurrentStream() override;
  Tensors result() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  std::uint64_t getSequencenumber() const override;
  /// That of its longest part.
  float getDuration() const override;

 private:
  enum class State { open, started, abandoned };

  const std::vector<WorkHandle>& parts() const;
  void report_to(const ResultFuture& future) override;
  void report_parts_to(const ResultFuture& future) const;
  [[nodiscard]] ResultFuture take_listener() const;
  /// Tells whoever has asked for the result that the batch will not be carried out.
  void give_up() const;

  mutable std::atomic<State> state_ = State::open;
  std::vector<WorkHandle> parts_;
  mutable ResultFuture listener_;  // Only while the batch is open.
};

}  // namespace symmem::pytorch::distributed
