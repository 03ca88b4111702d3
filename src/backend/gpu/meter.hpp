#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include <symmem/device/detail/state.hpp>

#include "backend/gpu/context.hpp"
#include "backend/gpu/event_ring.hpp"
#include "status/recorder.hpp"
#include "status/wait.hpp"

namespace symmem::gpu {

/// Passes on to a group's `Recorder` what its kernels record: see `recording.cuh`.
class Meter final : public status::Source {
 public:
  /// `on_device` and `waits` are the group's, and must outlive this.
  Meter(Context& context, status::Recorder& recorder, detail::Recording* on_device,
        detail::WaitStatus& waits);

  [[nodiscard]] status::Recorder& recorder() const noexcept { return recorder_; }

  void refresh() override;
  void collect(std::span<detail::Tally> rows) override;

  /// While the group is suspended its device memory is not mapped, and the last totals stand.
  void set_suspended(bool suspended) noexcept;

 private:
  void show_long_wait();
  void show_awaited(const status::RankSet& ranks);
  void download();

  Context& context_;
  status::Recorder& recorder_;
  detail::Recording* on_device_;
  detail::WaitStatus& waits_;
  std::unique_ptr<EventRing> events_;  // Null unless tracing.

  // For `refresh`.
  std::array<std::uint64_t, kMaxGpuRanks> waited_ns_{};
  status::RankSet awaited_;
  std::uint64_t shown_at_ = 0;  // By the GPU's timer,
  std::int64_t seen_at_ = 0;    // and by the host's clock.

  std::mutex download_mutex_;
  std::shared_ptr<void> landing_;  // Pinned.
  detail::Totals totals_{};
  bool suspended_ = false;

  status::Recorder::Attachment attachment_{recorder_, *this};
};

}  // namespace symmem::gpu
