// What a group's kernels share with each other and with the host. Not public.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/arch/parameters.hpp>
#include <symmem/device/detail/cause.hpp>
#include <symmem/device/detail/recording.hpp>
#include <symmem/limits.hpp>

namespace symmem::detail {

/// The largest grid of a built-in kernel. Block `b` has barrier channel `kMaxChannels + b`.
inline constexpr int kMaxBlocks = 256;

/// The blocks of a kernel add weights that sum to this to its `Launches`.
inline constexpr std::uint64_t kCallWeight = 1024;

/// Counts a sequence of kernels that must not overlap, in fractions that their blocks add.
struct Launches {
  std::uint64_t started;
  std::uint64_t finished;
  std::uint64_t recalled;  // The epoch of the last kernel whose leader recalled its blocks.
};

/// A set of the packet slots that peers fill, and of the `GridMailbox`'s.
inline constexpr unsigned kPacketSlots = kPacketSlotBytes / arch::kPacketBytes;
inline constexpr unsigned kGridSlots = kPacketSlots / arch::kWarpSize;

/// A header is a `device::Packet` for each word.
inline constexpr int kHeaderWords = 8;
inline constexpr std::size_t kHeaderBytes = kHeaderWords * 16;

/// A GPU reads a line of host memory for one block at a time, and each read crosses PCIe. So over
/// PCIe the blocks of a kernel read copies of this word, on lines of their own.
struct alignas(arch::kLineBytes) AbortNotice {
  std::uint32_t aborted_rank;  // 1 + a rank whose kernel gave up.
};
inline constexpr unsigned kAbortNotices = 64;

// Counters only grow, and 64 bits outlast any job. Those for channels are by channel, then by peer.

/// What a rank's peers store to, and it polls.
struct GroupFlags {
  std::uint64_t arrivals[kMaxChannels + kMaxBlocks][kMaxGpuRanks];
  std::uint64_t signals[kMaxChannels][kMaxGpuRanks];
  AbortNotice aborts[kAbortNotices];
};

/// What only a rank's own kernels touch. It is always in its device's memory, so atomics work.
struct GroupState {
  alignas(128) Launches collectives;
  std::uint32_t ended_scope;          // The last capture scope to end. The host writes it.
  alignas(128) std::uint32_t failed;  // The thread that sets it writes the `FaultRecord`.
  alignas(128) std::uint64_t claims[kMaxBlocks];  // The `Scheduler`'s.
  alignas(128) unsigned tickets;                  // The `DrawingGrid`'s.
  alignas(128) std::byte* peers[kMaxGpuRanks];

  std::uint64_t signals_taken[kMaxChannels][kMaxGpuRanks];

  /// Where peers cannot count them: twice the signals sent, plus 1 while a thread sends another.
  std::uint64_t signals_sent[kMaxChannels][kMaxGpuRanks];

  alignas(128) Recording recording;
  alignas(128) std::byte grid_packets[2][kGridSlots * arch::kPacketBytes];
  alignas(128) std::byte relayed_headers[kMaxGpuRanks][kHeaderBytes];  // See header_relay.cuh.
};

struct FaultRecord {
  Cause cause;
  int peer;
  std::uint64_t operation[2];
  std::uint64_t call;
  std::uint64_t timeout_ns;
  std::uint64_t evidence[2];
  bool absent[kMaxGpuRanks];
};

/// What a kernel that has failed does.
enum class FaultAction : std::uint32_t { drain, hold, trap };

/// What any kernel that waits shares with the host, in pinned host memory.
struct HostLink {
  // From the host.
  std::uint32_t clock_ms;      // Stands still while the process is stopped.
  std::uint32_t released;      // The number of the last hold that may end.
  std::uint32_t fault_action;  // A `FaultAction`.

  // From the device.
  alignas(128) std::uint32_t holding;  // The number of the last hold, from 1.
};

/// In pinned host memory. Kernels touch it only once a wait has grown long.
struct GroupStatus {
  HostLink host;

  // From the host.
  std::uint32_t failed;
  std::uint32_t gone[kMaxGpuRanks];
  std::uint64_t awaited[2][kMaxGpuRanks];  // The highest awaited ticket: of sends, then receives.
  std::uint64_t withdrawn;                 // Receives up to this ticket end, unless awaited.

  // From the device.
  alignas(128) std::uint32_t recorded;
  FaultRecord record;
  alignas(128) WaitStatus waits;
};

}  // namespace symmem::detail
