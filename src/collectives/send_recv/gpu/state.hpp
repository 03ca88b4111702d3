// What each rank sets aside for send and receive. Every peer maps it, and it starts zeroed.
//
// A message is cut into stripes, one for each block. A link carries one stripe from one rank to
// another, in steps that both ends count. The counts have 64 bits, and only grow.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/arithmetic.hpp>
#include <symmem/device/detail/state.hpp>
#include <symmem/device/packet_layout.hpp>

namespace symmem::gpu::messages {

inline constexpr int kMaxStripes = 32;

/// The steps that a link may have in flight. Step `n` uses slot `n % kSlots` of each kind.
inline constexpr int kSlots = 2;

/// The symmetric buffers of one batch that its long messages may use in place.
inline constexpr int kMaxBuffers = 4;

/// The data that a rank can hold in packets, of all its senders together.
inline constexpr std::size_t kEagerBytes = 4 * kMiB;

/// A rank's memory for what it receives, which `Layout` divides into rings and the pool. With its
/// counters, a group for messages alone then takes 12 MiB.
inline constexpr std::size_t kAreaBytes = 10880 * kKiB;

/// A packet for each lane of a warp: the data in them, and the memory that they take.
inline constexpr unsigned kRunBytes = device::run_bytes(sizeof(std::uint32_t));
inline constexpr unsigned kRunSlotBytes = arch::kWarpSize * arch::kPacketBytes;

// Each slot of a ring is rounded up to whole runs, and that must leave room for a pool.
static_assert((divide_up(kEagerBytes, kRunBytes) + kSlots * kMaxStripes * kMaxGpuRanks) *
                  kRunSlotBytes <=
              kAreaBytes - 3 * kMiB);

/// Room for a `device::Packet`. It never holds anything else, so no data can pass for a flag.
struct alignas(16) PacketSlot {
  std::uint64_t words[2];
};

/// The receiver's end of a link. The sender writes it.
struct alignas(128) Inbox {
  PacketSlot headers[kSlots];       // The label of a message, at its first step.
  PacketSlot buffers[kMaxBuffers];  // With a request: those that the sender's batch names.
  std::uint64_t written;            // The steps up to the last granted one that is sent.
};

/// The sender's end of a link. The receiver writes it.
struct alignas(64) Outbox {
  PacketSlot grants[kSlots];
  std::uint64_t consumed;  // The steps whose slots are free again.
};

enum class Phase : std::uint8_t {
  start,     ///< The message has taken no step.
  staged,    ///< A rendezvous is under way, a granted slot at a time,
  in_place,  ///< or straight into the receiver's operand.
};

/// How far one end of a link has got. Only `count` lasts from kernel to kernel: the rest is stored
/// when a recalled block hands the link to the leader, or the leader turns to another stripe.
struct alignas(32) Progress {
  /// The count of a link whose receive was withdrawn. No header matches it, so no later receive can
  /// take what was meant for that one.
  static constexpr std::uint64_t kClosed = std::uint64_t{1} << 63;

  std::uint64_t count;  // The steps taken.
  std::uint64_t moved;  // Bytes of this stripe of the message.
  union {
    std::uint64_t granted;  // For a receiver: the bytes that have had a grant.
    std::byte* target;      // For a sender in place: where this stripe goes.
  };
  std::uint16_t message;  // Its index in the batch.
  Phase phase;
  std::uint8_t ring_grants;  // Those still open that are of the ring. Later ones are of the pool.
  bool has_pool;
};

/// The `Scheduler`'s state for the kernels that use one direction with one peer.
struct alignas(128) LaneLaunches {
  detail::Launches launches;
  std::uint64_t claims[kMaxStripes];
};

// Both are by peer. Where there are two, the sends' comes first.

/// What only this rank touches.
struct MessageCounters {
  Progress progress[2][kMaxGpuRanks][kMaxStripes];
  LaneLaunches lanes[2][kMaxGpuRanks];
  std::uint32_t pool_taken[kMaxStripes];  // 1 while a receive holds that stripe of the pool.
};

struct MessageState {
  MessageCounters counters;  // Unless this is in host memory.
  Inbox inboxes[kMaxGpuRanks][kMaxStripes];
  Outbox outboxes[kMaxGpuRanks][kMaxStripes];

  /// The rings, which only ever hold packets, and then the pool.
  alignas(4096) std::byte area[kAreaBytes];
};

}  // namespace symmem::gpu::messages
