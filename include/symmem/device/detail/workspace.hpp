// The memory that each rank of a group sets aside for collectives. Every peer maps it. Not public.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/arithmetic.hpp>
#include <symmem/device/arch/parameters.hpp>
#include <symmem/device/detail/state.hpp>
#include <symmem/limits.hpp>

namespace symmem::detail {

/// The last two calls before dense packets' flags repeat clear the slots.
SYMMEM_HOST_DEVICE constexpr bool clears_slots(std::uint64_t epoch, std::uint32_t packet_mask) {
  return (~static_cast<std::uint32_t>(epoch) & (arch::last_use(packet_mask) - 1)) == 0;
}

/// It is 0 for those two.
SYMMEM_HOST_DEVICE constexpr std::uint32_t calls_until_clearing(std::uint64_t epoch,
                                                                std::uint32_t packet_mask) {
  const std::uint32_t last = arch::last_use(packet_mask);
  return last - 1 - smaller(static_cast<std::uint32_t>(epoch) & last, last - 1);
}

/// From this bit up, an operand's buffer number holds the number of its capture scope, or 0.
inline constexpr int kScopeShift = 32;

struct Workspace {
  GroupFlags flags;

  // Headers and packets have a set for each parity of the epoch. They never hold anything but
  // packets, so no user data can pass for a flag.
  alignas(128) std::byte headers[2][kMaxGpuRanks][kHeaderBytes];

  GroupState state;  // Unless the workspace is in host memory.

  /// Where recalled threads stopped.
  alignas(4096) std::uint32_t cursors[kMaxBlocks][2 * arch::kMaxThreads];
  std::byte packets[2][kPacketSlots * arch::kPacketBytes];

  /// Free for a collective once it has every rank's header. Between PCIe peers it lies elsewhere.
  std::byte staging[kStagingBytes];
};
static_assert(sizeof(Workspace) <= 20 * kMiB);

/// From here on only collectives use a workspace, and none leaves anything there for a later one.
inline constexpr std::size_t kCollectivesOffset =
    offsetof(Workspace, state) + offsetof(GroupState, grid_packets);

}  // namespace symmem::detail
