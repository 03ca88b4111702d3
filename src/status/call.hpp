// Records a call in the thread that makes it.
#pragma once

#include <atomic>
#include <cstdint>

#include "plan/signature.hpp"
#include "status/clock.hpp"
#include "status/recorder.hpp"

namespace symmem::status {

/// A call that the host times. From `begin` until this is destroyed, the page shows it in progress.
/// The caller orders a group's collectives, so recording one takes no atomic instruction.
class TimedCall {
 public:
  TimedCall() = default;
  TimedCall(const TimedCall&) = delete;
  TimedCall& operator=(const TimedCall&) = delete;
  ~TimedCall() {
    if (slot_ != nullptr) slot_->began.store(0, std::memory_order_relaxed);
  }

  /// `signature` must stay until `finish`.
  void begin(Recorder& recorder, const plan::Signature& signature, std::uint64_t bytes);

  /// Counts the call, if it has begun. One that throws is not counted.
  void finish() noexcept;

 private:
  Recorder* recorder_ = nullptr;
  const plan::Signature* signature_ = nullptr;
  CallSlot* slot_ = nullptr;  // Null if other threads' calls have them all.
  std::int64_t began_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint8_t row_ = 0;
};

/// For a call that its kernel will count: notes it as this rank's latest.
void note_queued(Recorder& recorder, const plan::Signature& signature);

}  // namespace symmem::status
