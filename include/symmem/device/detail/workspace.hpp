// The memory that each rank of a group sets aside for protocols. Every peer maps it. Not public.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/detail/state.hpp>

#include <symmem/arithmetic.hpp>

namespace symmem::detail {

/// What a packet carries, beside the epoch.
using Word = std::uint64_t;

/// A dense packet carries 12 bytes, and so tells only this many epochs apart.
inline constexpr std::uint64_t kDenseEpochs = std::uint64_t{1} << 31;

/// The last two calls before those epochs repeat clear the packet slots. This is 0 for them.
SYMMEM_HOST_DEVICE constexpr std::uint64_t calls_until_clearing(std::uint64_t epoch) {
  return kDenseEpochs - 2 - smaller(epoch % kDenseEpochs, kDenseEpochs - 2);
}

inline constexpr std::size_t kPacketBytes = 16;
inline constexpr std::size_t kPacketSlots = 8 * kMiB / kPacketBytes;
inline constexpr std::size_t kHeaderWords = 8;
inline constexpr std::size_t kStagingBytes = 32 * kMiB;

/// A block this large fills an SM's registers. Packet kernels need half as many a thread.
inline constexpr int kMaxThreads = 512;
inline constexpr int kMaxPacketThreads = 2 * kMaxThreads;

/// The blocks of a kernel add weights that sum to this to its `Launches`.
inline constexpr std::uint64_t kCallWeight = 1024;
static_assert(kMaxBlocks <= kCallWeight);

struct Workspace {
  GroupState state;
  std::byte* peers[kMaxGpuRanks];
  alignas(128) std::uint64_t claims[kMaxBlocks];         // The `Scheduler`'s, for collectives.
  std::uint32_t cursors[kMaxBlocks][kMaxPacketThreads];  // Where recalled threads stopped.
  alignas(128) unsigned dealt;                           // `deal`'s counter.

  // Indexed by the epoch's parity. They never hold anything but packets, so no user data can pass
  // for a flag.
  alignas(128) std::byte headers[2][kMaxGpuRanks][kHeaderWords * kPacketBytes];
  alignas(4096) std::byte packets[2][kPacketSlots * kPacketBytes];

  /// Free for a collective once it has every rank's header.
  std::byte staging[kStagingBytes];
};
static_assert(sizeof(Workspace) <= 62 * kMiB);

/// Each sender's packets lie in runs of this many, which alternate with the other senders' runs.
inline constexpr unsigned kPacketRun = 32;

/// The slots that `rows` rows of `bytes` take.
constexpr std::size_t packet_slots(std::size_t bytes, std::size_t rows = 1) {
  return round_up(divide_up(bytes, sizeof(Word)) * rows, kPacketRun);
}

}  // namespace symmem::detail
