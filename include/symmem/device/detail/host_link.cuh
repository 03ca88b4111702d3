// What a kernel that waits needs of its host: a clock, and leave to end after a fault. Not public.
#pragma once

#include <cstdint>

#include <symmem/device/detail/spin.cuh>
#include <symmem/device/detail/state.hpp>
#include <symmem/device/flag.cuh>

namespace symmem::detail {

/// A host that has been silent this long is taken for dead. Under MPS, kernels can outlive theirs.
inline constexpr std::uint64_t kLongestStopNs = 24 * 3'600'000'000'000;

/// One wait's deadline. A GPU runs on while its process is stopped, and so may its peers' be, so
/// the time must have passed on the host's clock too.
class Deadline {
 public:
  /// For each turn of a wait's slow path. The first starts the host's clock.
  [[nodiscard]] __device__ bool has_passed(const HostLink& host, std::uint64_t waited_ns,
                                           std::uint64_t timeout_ns) {
    constexpr std::uint64_t kHalfTurnMs = 1U << 31;
    if (waited_ns == 0) began_ms_ = isa::load_relaxed(&host.clock_ms);
    if (waited_ns < timeout_ns) return false;
    const std::uint64_t timeout_ms = timeout_ns / 1'000'000;
    return isa::load_relaxed(&host.clock_ms) - began_ms_ >= timeout_ms % kHalfTurnMs ||
           waited_ns - timeout_ns >= kLongestStopNs;
  }

 private:
  std::uint32_t began_ms_ = 0;
};

/// Keeps a kernel that has failed from ending, and so its stream from going on, until the host has
/// told the program. Release order publishes the fault's record to the host that sees `holding`.
inline __device__ __noinline__ void hold(HostLink& host, std::uint32_t number) {
  constexpr unsigned kNapNs = 100'000;  // Thousands of threads may be polling across PCIe.
  const auto action = [&] {
    return static_cast<FaultAction>(isa::load_relaxed(&host.fault_action));
  };
  const auto is_released = [&] {
    return action() == FaultAction::drain ||
           device::has_reached(isa::load_relaxed(&host.released), number);
  };
  if (is_released()) return;
  isa::store_release(&host.holding, number);

  const auto nap_and_look = [&] {
    isa::sleep(kNapNs);
    return is_released();
  };
  const auto host_is_gone = [&](std::uint64_t held_ns) {
    return action() == FaultAction::trap || held_ns > kLongestStopNs;
  };
  // With nobody left to tell, only a trap keeps the work behind this kernel from running.
  if (!spin_until(nap_and_look, host_is_gone)) isa::trap();
}

}  // namespace symmem::detail
