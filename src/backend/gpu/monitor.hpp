#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include <symmem/adapter.hpp>
#include <symmem/device/detail/state.hpp>

#include "backend/gpu/context.hpp"
#include "backend/hold.hpp"
#include "bootstrap/health.hpp"

namespace symmem::gpu {

/// As an `aborted_rank` this word turns kernels away, and in `failed` it is `report`'s `kTold`.
inline constexpr std::uint32_t kFailedAndTold = 2;

/// Relays faults and lost ranks between a group's kernels and its `Health`, through pinned memory.
class Monitor final : public Watchdog::Source {
 public:
  Monitor(Context& context, bootstrap::Health& health, const backend::Hold& hold, int ranks,
          const Settings& settings);

  /// The status page, at the address that kernels use.
  [[nodiscard]] detail::GroupStatus* status() const noexcept { return on_device_; }

  /// Its part for statistics, at the host's address.
  [[nodiscard]] detail::WaitStatus& waits() const noexcept { return status_->waits; }

  /// May run on several threads at once.
  void poll();

  /// Call it before each launch on `stream`.
  void note(StreamView stream) { watch_.note(stream); }

  /// These tell the kernels of posted transfers what the host now waits for, or has withdrawn.
  void await(MessageLane lane, std::uint64_t ticket);
  void withdraw_receives(std::uint64_t ticket);

  /// While the group is suspended, a kernel of its own that runs holds its stream, and leaves no
  /// record (nvidia/tripwire.hpp). `poll` then fails the group.
  void set_suspended(bool suspended) noexcept;

  std::optional<Error> untold_fault() override;
  bool has_told() override;

 private:
  std::shared_ptr<detail::GroupStatus> status_;
  detail::GroupStatus* on_device_;
  bootstrap::Health& health_;
  const backend::Hold& hold_;
  int ranks_;
  bool drains_at_once_;
  std::atomic<bool> suspended_ = false;
  Watchdog::Watch watch_;
};

}  // namespace symmem::gpu
