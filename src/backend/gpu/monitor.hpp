#pragma once

#include <cstdint>
#include <memory>

#include <symmem/adapter.hpp>
#include <symmem/device/detail/state.hpp>

#include "backend/gpu/context.hpp"
#include "backend/hold.hpp"
#include "bootstrap/health.hpp"

namespace symmem::gpu {

/// Relays faults and lost ranks between a group's kernels and its `Health`, through pinned memory.
class Monitor final : public Watchdog::Source {
 public:
  Monitor(Context& context, bootstrap::Health& health, const backend::Hold& hold, int ranks,
          const Settings& settings);

  /// The status page, at the address that kernels use.
  [[nodiscard]] detail::GroupStatus* status() const noexcept { return on_device_; }

  /// May run on several threads at once.
  void poll();

  /// Call it before each launch on `stream`.
  void note(StreamView stream) { watch_.note(stream); }

  /// These tell the kernels of posted transfers what the host now waits for, or has withdrawn.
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
