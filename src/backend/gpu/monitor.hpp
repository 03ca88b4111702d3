#pragma once

#include <cstdint>
#include <memory>

#include <symmem/adapter.hpp>
#include <symmem/device/detail/state.hpp>

#include "backend/gpu/context.hpp"
#include "backend/hold.hpp"
#include "bootstrap/health.hpp"

namespace symmem::gpu {

/// Carries news between a group's kernels and its `Health`, through pinned memory.
class Monitor final : public Watchdog::Source {
 public:
  Monitor(Context& context, bootstrap::Health& health, const backend::Hold& hold, int ranks,
          const Settings& settings);

  /// As kernels address it.
  [[nodiscard]] detail::GroupStatus* status() const noexcept { return on_device_; }

  /// May run on several threads at once.
  void poll();

  /// Precedes each launch.
  void note(StreamView stream) { watch_.note(stream); }

  /// News for posted transfers, which `posting.cuh` reads.
  void await(MessageLane lane, std::uint64_t ticket);
  void withdraw_receives(std::uint64_t ticket);

  std::optional<Error> untold_fault() override;
  bool has_told() override;

 private:
  std::shared_ptr<detail::GroupStatus> status_;
  detail::GroupStatus* on_device_;
  bootstrap::Health& health_;
  const backend::Hold& hold_;
  int ranks_;
  Watchdog::Watch watch_;
};

}  // namespace symmem::gpu
