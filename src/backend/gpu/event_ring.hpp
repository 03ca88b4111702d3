// Takes the events of a trace from a GPU, and puts them on the host's clock.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include <symmem/device/detail/recording.hpp>

#include "backend/gpu/context.hpp"
#include "status/recorder.hpp"

namespace symmem::gpu {

/// The difference between a GPU's timer and the host's clock. They drift apart, and the driver may
/// set the timer. So every reading whose time the host can bracket corrects it, by as little as
/// puts the reading in its bracket.
class TimerOffset {
 public:
  void not_before(std::uint64_t timer, std::int64_t host_ns) {
    offset_ = std::max(offset_, host_ns - static_cast<std::int64_t>(timer));
  }
  void not_after(std::uint64_t timer, std::int64_t host_ns) {
    offset_ = std::min(offset_, host_ns - static_cast<std::int64_t>(timer));
  }
  [[nodiscard]] std::uint64_t on_host(std::uint64_t timer) const { return timer + offset_; }

 private:
  std::int64_t offset_ = 0;
};

class EventRing {
 public:
  /// Allocates the ring, tells the kernels where it is, and compares the clocks.
  EventRing(Context& context, detail::Recording* on_device);

  /// Moves the events that have arrived to the recorder's ring. It makes no driver call.
  void drain(const status::Recorder& recorder);

 private:
  void compare_clocks(Context& context);

  std::shared_ptr<backend::Allocation> memory_;
  std::uint64_t next_ = 1;  // The sequence of the next event.
  std::int64_t drained_at_ = 0;
  TimerOffset offset_;
};

}  // namespace symmem::gpu
