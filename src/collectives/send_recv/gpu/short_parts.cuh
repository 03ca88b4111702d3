// One warp's part of a message that takes a single step, without the bookkeeping of the rounds: a
// short call is bound by the instructions that a warp must fetch, and by loads that wait for each
// other. So a part's constructor starts every load that needs nothing from the peer.
//
// `try_send` and `try_receive` wait only briefly. If they fail, they have done nothing that the
// rounds cannot do again. The last warp to move its part calls `end_step`, in one thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/detail/spin.cuh>
#include <symmem/device/scope.cuh>
#include <symmem/device/vector.cuh>

#include "collectives/send_recv/gpu/batch.hpp"
#include "collectives/send_recv/gpu/copies.cuh"
#include "collectives/send_recv/gpu/link.cuh"
#include "collectives/send_recv/gpu/packets.cuh"

namespace symmem::gpu::messages {

/// True in one thread, of the last of `warps` to call it. With `kOrders` that thread follows all
/// their accesses, as after a barrier: the fences pair with each other.
template <bool kOrders>
__device__ __forceinline__ bool is_last_to_arrive(unsigned& arrivals, unsigned warps) {
  device::Warp::sync();
  if (threadIdx.x % device::Warp::kSize != 0) return false;
  if (warps == 1) return true;
  if constexpr (kOrders) __threadfence_block();
  if (atomicAdd(&arrivals, 1) != warps - 1) return false;
  if constexpr (kOrders) __threadfence_block();
  return true;
}

class ShortPart {
 public:
  /// The link's, before this step.
  [[nodiscard]] __device__ std::uint64_t count() const { return step; }

  __device__ void end_step() const {
    const std::uint64_t next = step + message.slots;
    link.store_count(next);
    if (message.receives != 0) {
      link.send_consumed(next);
    } else {
      link.send_header(step, message.label);
    }
  }

 protected:
  __device__ ShortPart(const Envelope& envelope, const Link& end, unsigned skip, unsigned at_most)
      : message(envelope),
        link(end),
        step(link.load_count()),
        consumed(link.load_consumed()),
        offset(skip) {
    // As `Envelope::piece` would give it, but in 32 bits.
    const auto share = static_cast<unsigned>(message.share);
    const unsigned start = link.stripe() * share;
    const auto length = static_cast<unsigned>(backend::message_bytes(message.label));
    const unsigned stop = smaller(start + smaller(share, offset + at_most), length);
    data = device::global(message.data + (start + offset));
    bytes = stop - smaller(stop, start + offset);
  }

  /// It ends where a wait would begin to look at its deadline. The same in the whole warp.
  template <class Condition>
  [[nodiscard]] __device__ __forceinline__ static bool wait_briefly(Condition condition) {
    return detail::spin_until([&] { return device::Warp::all(condition()); },
                              [](std::uint64_t) { return true; });
  }

  [[nodiscard]] __device__ bool wait_for_room() {
    return wait_briefly([&] {
      if (has_room(step, consumed, message.slots)) return true;
      consumed = link.load_consumed();
      return false;
    });
  }

  /// Waits for the message's header, and for `condition`. The rounds report a mismatch.
  template <class Condition>
  [[nodiscard]] __device__ __forceinline__ bool wait_for_message(Condition condition) const {
    return wait_briefly([&] {
      const Packet header = link.load_header(step);
      return condition() && header.flag == flag_of(step) && header.data == message.label;
    });
  }

  __device__ void advance(unsigned moved) {
    data += moved;
    offset += moved;
    bytes -= moved;
  }

  const Envelope& message;
  const Link& link;
  const std::uint64_t step;
  std::uint64_t consumed;

  // What is left of the part. The offset is from the start of the stripe.
  unsigned offset;
  std::byte* data;
  unsigned bytes;
};

class PacketPart : public ShortPart {
 public:
  static constexpr bool kNeedsFences = false;

  __device__ PacketPart(const Envelope& envelope, const Link& end, unsigned skip, unsigned at_most)
      : ShortPart(envelope, end, skip, at_most) {
    if (message.receives == 0) words_ = Words::load(data, bytes);
  }

  [[nodiscard]] __device__ bool try_send() {
    if (!wait_for_room()) return false;
#pragma unroll 1
    for (;; words_ = Words::load(data, bytes)) {
      words_.send(slots(), bytes, flag_of(step));
      if (bytes <= kPacketTurnBytes) return true;
      advance(kPacketTurnBytes);
    }
  }

  [[nodiscard]] __device__ bool try_receive() {
    const auto arrived = [&] { return words_.try_receive(slots(), bytes, flag_of(step)); };
#pragma unroll 1
    for (; wait_for_message(arrived); advance(kPacketTurnBytes)) {
      words_.store(data, bytes);
      if (bytes <= kPacketTurnBytes) return true;
    }
    return false;
  }

 private:
  [[nodiscard]] __device__ Packet* slots() const {
    return link.packet_slot(step) + offset / Words::kWordBytes;
  }

  Words words_;
};

/// Its first vectors pass through registers in one go. `copy_any` takes whatever is left.
class EagerPart : public ShortPart {
 public:
  static constexpr bool kNeedsFences = true;

  __device__ EagerPart(const Envelope& envelope, const Link& end, unsigned skip, unsigned at_most)
      : ShortPart(envelope, end, skip, at_most),
        vector_count_(reinterpret_cast<std::uintptr_t>(data) % sizeof(Vector) == 0
                          ? smaller<unsigned>(bytes / sizeof(Vector), kLoads * kWarp)
                          : 0) {
    if (message.receives == 0) load(data);
  }

  [[nodiscard]] __device__ bool try_send() {
    if (!wait_for_room()) return false;
    store(slot(), data);
    return true;
  }

  [[nodiscard]] __device__ bool try_receive() {
    const auto written = [&] { return device::has_reached(link.load_written(), step + 1); };
    if (!wait_for_message(written)) return false;
    load(slot());
    store(data, slot());
    return true;
  }

  __device__ void end_step() const {
    ShortPart::end_step();
    if (message.receives == 0) link.send_written(step + message.slots);
  }

 private:
  using Vector = device::Vector;

  static constexpr int kLoads = 20;
  static constexpr int kWarp = device::Warp::kSize;

  [[nodiscard]] __device__ std::byte* slot() const {
    return device::global(link.eager_slot(message, step) + offset);
  }

  [[nodiscard]] __device__ bool has_vector(int n) const {
    return n * kWarp < static_cast<int>(vector_count_ - threadIdx.x % kWarp);
  }

  __device__ __forceinline__ void load(const std::byte* from) {
    const Vector* source =
        device::global(reinterpret_cast<const Vector*>(from) + threadIdx.x % kWarp);
#pragma unroll
    for (int n = 0; n < kLoads; ++n) {
      if (has_vector(n)) vectors_[n] = source[n * kWarp];
    }
  }

  __device__ __forceinline__ void store(std::byte* to, const std::byte* from) const {
    Vector* destination = device::global(reinterpret_cast<Vector*>(to) + threadIdx.x % kWarp);
#pragma unroll
    for (int n = 0; n < kLoads; ++n) {
      if (has_vector(n)) destination[n * kWarp] = vectors_[n];
    }
    const unsigned done = vector_count_ * sizeof(Vector);
    if (done != bytes) [[unlikely]] {
      copy_any(to + done, from + done, bytes - done);
    }
  }

  unsigned vector_count_;
  Vector vectors_[kLoads];
};

}  // namespace symmem::gpu::messages
