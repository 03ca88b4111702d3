// The memory that each rank of a group sets aside for collectives. Every peer maps it. Not public.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/arithmetic.hpp>
#include <symmem/device/arch/parameters.hpp>
#include <symmem/device/detail/state.hpp>
#include <symmem/limits.hpp>

namespace symmem::detail {

/// A dense packet's flag tells only this many epochs apart.
inline constexpr std::uint64_t kDenseEpochs = std::uint64_t{1} << 31;

/// The last two calls before those epochs repeat clear the packet slots. This is 0 for them.
SYMMEM_HOST_DEVICE constexpr std::uint64_t calls_until_clearing(std::uint64_t epoch) {
  return kDenseEpochs - 2 - smaller(epoch % kDenseEpochs, kDenseEpochs - 2);
}

/// A set of packet slots has those that peers fill, and then the `GridMailbox`'s.
inline constexpr unsigned kPeerSlots = kPacketSlotBytes / arch::kPacketBytes;
inline constexpr unsigned kGridSlots = kPeerSlots / arch::kWarpSize;
inline constexpr unsigned kPacketSlots = kPeerSlots + kGridSlots;

/// A header is a `device::Packet` for each word.
inline constexpr int kHeaderWords = 8;
inline constexpr std::size_t kHeaderWordBytes = 16;

/// From this bit up, an operand's buffer number holds the number of its capture scope, or 0.
inline constexpr int kScopeShift = 32;

struct Workspace {
  GroupState state;
  std::byte* peers[kMaxGpuRanks];
  alignas(128) std::uint64_t claims[kMaxBlocks];  // The `Scheduler`'s.
  alignas(128) unsigned tickets;                  // The `DrawingGrid`'s.

  // Headers and packets have a set for each parity of the epoch. They never hold anything but
  // packets, so no user data can pass for a flag.
  alignas(128) std::byte headers[2][kMaxGpuRanks][kHeaderWords * kHeaderWordBytes];

  /// Where recalled threads stopped. A group that runs no collectives lacks all from here on.
  alignas(4096) std::uint32_t cursors[kMaxBlocks][2 * arch::kMaxThreads];
  std::byte packets[2][kPacketSlots * arch::kPacketBytes];

  /// Free for a collective once it has every rank's header.
  std::byte staging[kStagingBytes];
};
static_assert(sizeof(Workspace) <= 20 * kMiB);

}  // namespace symmem::detail
