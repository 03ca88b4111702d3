// One end of a link: its memory, and every signal that crosses it. A rank polls only its own
// memory, and only stores to its peer's.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include <symmem/device/arch/packet.cuh>
#include <symmem/device/flag.cuh>
#include <symmem/device/packet.cuh>
#include <symmem/device/vector.cuh>

#include "collectives/send_recv/gpu/batch.hpp"
#include "collectives/send_recv/gpu/state.hpp"

namespace symmem::gpu::messages {

using arch::DensePacket;
using device::Packet;

/// Where the receiver of a rendezvous wants the next step's data.
struct Grant {
  enum Place : std::uint8_t { ring, pool, operand };

  std::uint64_t place : 2;
  std::uint64_t buffer : 6;   // For `operand`: an index into the sender's `Transfer::buffers`,
  std::uint64_t offset : 56;  // and where this stripe starts in it.
};

/// Headers and grants of step `n` have the flag `n + 1`, which their slots have not held before.
__device__ inline std::uint64_t flag_of(std::uint64_t step) { return step + 1; }

/// The fence orders it before the `consumed` that lets the sender fill them again.
inline __device__ __noinline__ void clear_packets(DensePacket* slots, unsigned count) {
#pragma unroll 1
  for (unsigned index = 0; index < count; ++index) arch::store_if(true, slots + index, {});
  device::fence();
}

class Link {
 public:
  __device__ Link(const Transfer& transfer, const Envelope& message, unsigned stripe)
      : layout_(transfer.layout),
        counters_(*transfer.counters),
        packet_mask_(transfer.group.internal.packet_mask),
        own_(*device::global(transfer.states[transfer.group.rank])),
        theirs_(*transfer.states[static_cast<int>(message.peer)]),
        rank_(transfer.group.rank),
        peer_(message.peer),
        stripe_(stripe),
        receives_(message.receives) {}

  [[nodiscard]] __device__ unsigned stripe() const { return stripe_; }
  __device__ void move_to(unsigned stripe) { stripe_ = stripe; }

  [[nodiscard]] __device__ LaneLaunches& launches() const {
    return counters_.lanes[receives_ ? 1 : 0][peer_];
  }
  [[nodiscard]] __device__ Progress& progress() const {
    return counters_.progress[receives_ ? 1 : 0][peer_][stripe_];
  }

  // Relaxed: kernels that use a lane follow each other.
  [[nodiscard]] __device__ std::uint64_t load_count() const { return load(progress().count); }
  __device__ void store_count(std::uint64_t count) const { store(progress().count, count); }

  // A step's slots, in the receiver's memory.

  /// The packets in a ring tell only so many steps apart. The last steps before their flags repeat
  /// each leave their slot cleared, so a stale packet never passes for a new one.
  [[nodiscard]] __device__ arch::PacketFlag ring_flag(std::uint64_t step) const {
    return arch::PacketFlag::of(step, packet_mask_);
  }

  /// For a step that fills so many `slots`.
  [[nodiscard]] __device__ DensePacket* ring_slot(std::uint64_t step, unsigned slots = 1) const {
    const unsigned slot =
        (sender() * layout_.stripes + stripe_) * kSlots + (slots == 1 ? slot_of(step) : 0);
    return device::as<DensePacket>(receiver().area) + slot * slot_packets();
  }
  [[nodiscard]] __device__ std::byte* pool_slot(std::uint64_t step) const {
    const unsigned slot = stripe_ * kSlots + slot_of(step);
    return receiver().area + (layout_.pool_start + slot * layout_.pool_slot_bytes);
  }

  // From the sender to the receiver.

  /// Relaxed: a header vouches for no data.
  __device__ void send_header(std::uint64_t step, std::uint64_t label) const {
    send(their_inbox().headers[slot_of(step)], step, label);
  }
  [[nodiscard]] __device__ Packet load_header(std::uint64_t step) const {
    return load(inbox().headers[slot_of(step)]);
  }

  __device__ void send_buffer(std::uint64_t step, unsigned index, std::uint64_t id) const {
    send(their_inbox().buffers[index], step, id);
  }
  [[nodiscard]] __device__ Packet load_buffer(unsigned index) const {
    return load(inbox().buffers[index]);
  }

  /// Follows a barrier of the threads that wrote the data. Unless that went in packets, it needs
  /// release order, which pairs with `load_written`.
  __device__ void send_written(std::uint64_t count, std::memory_order order) const {
    device::store_flag(&their_inbox().written, count, order);
  }
  [[nodiscard]] __device__ std::uint64_t load_written() const {
    return device::load_flag(&inbox().written, std::memory_order_acquire);
  }

  // From the receiver to the sender. These say only "I have read that memory", and are relaxed: a
  // thread has used what it loaded before it reaches the barrier that they follow.

  /// Whether the receiver empties the `slots` of `step`, since their flags are about to repeat.
  [[nodiscard]] __device__ bool is_cleared(std::uint64_t step, unsigned slots) const {
    const auto last = static_cast<std::uint32_t>(step) + slots - 1;
    return ((last + kSlots) & arch::last_use(packet_mask_)) < kSlots + slots - 1;
  }

  /// Frees the `slots` that `step` has filled.
  __device__ void send_consumed(std::uint64_t step, unsigned slots) const {
    if (is_cleared(step, slots)) [[unlikely]] {
      clear_packets(ring_slot(step, slots), slots * slot_packets());
    }
    store(their_outbox().consumed, step + slots);
  }
  [[nodiscard]] __device__ std::uint64_t load_consumed() const { return load(outbox().consumed); }

  __device__ void send_grant(std::uint64_t step, Grant grant) const {
    std::uint64_t word = 0;
    memcpy(&word, &grant, sizeof(word));
    send(their_outbox().grants[slot_of(step)], step, word);
  }
  [[nodiscard]] __device__ bool try_load_grant(std::uint64_t step, Grant& grant) const {
    const Packet packet = load(outbox().grants[slot_of(step)]);
    memcpy(&grant, &packet.data, sizeof(grant));
    return packet.flag == flag_of(step);
  }

  // Among this rank's receives, and relaxed for the same reason.

  [[nodiscard]] __device__ bool try_take_pool() const {
    return atomicExch(&counters_.pool_taken[stripe_], 1) == 0;
  }
  __device__ void give_pool_back() const {
    device::store_flag(&counters_.pool_taken[stripe_], 0, std::memory_order_relaxed);
  }

 private:
  __device__ static unsigned slot_of(std::uint64_t step) { return step % kSlots; }

  [[nodiscard]] __device__ unsigned slot_packets() const {
    return layout_.ring_slot_runs * arch::kWarpSize;
  }

  __device__ static std::uint64_t load(const std::uint64_t& counter) {
    return device::load_flag(&counter, std::memory_order_relaxed);
  }
  __device__ static void store(std::uint64_t& counter, std::uint64_t value) {
    device::store_flag(&counter, value, std::memory_order_relaxed);
  }
  __device__ static Packet load(const PacketSlot& slot) {
    return device::load_packet(reinterpret_cast<const Packet*>(&slot));
  }
  __device__ static void send(PacketSlot& slot, std::uint64_t step, std::uint64_t data) {
    device::store_packet(reinterpret_cast<Packet*>(&slot), {data, flag_of(step)});
  }

  [[nodiscard]] __device__ MessageState& receiver() const { return receives_ ? own_ : theirs_; }
  [[nodiscard]] __device__ unsigned sender() const { return receives_ ? peer_ : rank_; }

  [[nodiscard]] __device__ Inbox& inbox() const { return own_.inboxes[peer_][stripe_]; }
  [[nodiscard]] __device__ Outbox& outbox() const { return own_.outboxes[peer_][stripe_]; }
  [[nodiscard]] __device__ Inbox& their_inbox() const { return theirs_.inboxes[rank_][stripe_]; }
  [[nodiscard]] __device__ Outbox& their_outbox() const { return theirs_.outboxes[rank_][stripe_]; }

  const Layout& layout_;
  MessageCounters& counters_;
  const std::uint32_t& packet_mask_;
  MessageState& own_;
  MessageState& theirs_;
  unsigned rank_;
  unsigned peer_;
  unsigned stripe_;
  bool receives_;
};

/// Whether a sender that has taken `count` steps may fill `slots` more.
__device__ inline bool has_room(std::uint64_t count, std::uint64_t consumed, unsigned slots) {
  return device::has_reached(consumed, count + slots - kSlots);
}

}  // namespace symmem::gpu::messages
