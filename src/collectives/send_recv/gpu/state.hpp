// What each rank sets aside for send and receive. Every peer maps it.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/arithmetic.hpp>
#include <symmem/device/detail/state.hpp>

namespace symmem::gpu {

inline constexpr std::size_t kRingBytes = 8 * kMiB;

/// The blocks that share a message between two ranks, and the chunks that each may have in flight.
inline constexpr int kStripes = 8;
inline constexpr int kRingSlots = 2;

/// One direction of one stripe between this rank and a peer. It counts chunks.
struct alignas(32) Link {
  static constexpr std::uint64_t kBusy = ~std::uint64_t{0};

  std::uint64_t mine;                // Sent, or received; `kBusy` while a kernel holds the count.
  std::uint64_t theirs;              // Received, or sent. The peer stores it.
  std::uint64_t labels[kRingSlots];  // Of the messages in an incoming ring. The peer stores them.

  // Where a recalled block stopped: the message's index in the batch, and the offset within it.
  std::uint64_t message;
  std::uint64_t offset;
};

/// The `Scheduler`'s state for the transfers whose first message is in one direction with one peer.
struct alignas(128) TransferLaunches {
  detail::Launches launches;
  std::uint64_t claims[kStripes];
};

struct MessageState {
  Link links[2][kMaxGpuRanks][kStripes];  // Outgoing, then incoming.
  TransferLaunches transfers[2 * kMaxGpuRanks];
  alignas(4096) std::byte rings[kRingBytes];
};

}  // namespace symmem::gpu
