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
  [[nodiscard]] __device__ std::uint64_t count() const { return count_; }

  __device__ void end_step() const {
    const std::uint64_t count = count_ + message_.slots;
    link_.store_count(count);
    if (message_.receives != 0) {
      link_.send_consumed(count);
    } else {
      link_.send_header(count_, message_.label);
    }
  }

 protected:
  __device__ ShortPart(const Envelope& message, const Link& link, unsigned offset, unsigned at_most)
      : message_(message),
        link_(link),
        count_(link.load_count()),
        consumed_(link.load_consumed()),
        offset_(offset) {
    // As `Envelope::piece` would give it, but in 32 bits.
    const auto share = static_cast<unsigned>(message.share);
    const unsigned start = link.stripe() * share;
    const auto length = static_cast<unsigned>(backend::message_bytes(message.label));
    const unsigned end = smaller(start + smaller(share, offset + at_most), length);
    data_ = device::global(message.data + (start + offset));
    bytes_ = end - smaller(end, start + offset);
  }

  /// It ends where a wait would begin to look at its deadline. The same in the whole warp.
  template <class Condition>
  [[nodiscard]] __device__ __forceinline__ static bool wait_briefly(Condition condition) {
    return detail::spin_until([&] { return device::Warp::all(condition()); },
                              [](std::uint64_t) { return true; });
  }

  [[nodiscard]] __device__ bool wait_for_room() {
    return wait_briefly([&] {
      if (has_room(count_, consumed_, message_.slots)) return true;
      consumed_ = link_.load_consumed();
      return false;
    });
  }

  /// Waits for the message's header, and for `condition`. The rounds report a mismatch.
  template <class Condition>
  [[nodiscard]] __device__ __forceinline__ bool wait_for_message(Condition condition) const {
    return wait_briefly([&] {
      const Packet header = link_.load_header(count_);
      return condition() && header.flag == flag_of(count_) && header.data == message_.label;
    });
  }

  __device__ void advance(unsigned bytes) {
    data_ += bytes;
    offset_ += bytes;
    bytes_ -= bytes;
  }

  const Envelope& message_;
  const Link& link_;
  const std::uint64_t count_;
  std::uint64_t consumed_;

  // What is left of the part. The offset is from the start of the stripe.
  unsigned offset_;
  std::byte* data_;
  unsigned bytes_;
};

class PacketPart : public ShortPart {
 public:
  static constexpr bool kNeedsFences = false;

  __device__ PacketPart(const Envelope& message, const Link& link, unsigned offset,
                        unsigned at_most)
      : ShortPart(message, link, offset, at_most) {
    if (message.receives == 0) words_ = Words::load(data_, bytes_);
  }

  [[nodiscard]] __device__ bool try_send() {
    if (!wait_for_room()) return false;
#pragma unroll 1
    for (;; words_ = Words::load(data_, bytes_)) {
      words_.send(slots(), bytes_, flag_of(count_));
      if (bytes_ <= kPacketTurnBytes) return true;
      advance(kPacketTurnBytes);
    }
  }

  [[nodiscard]] __device__ bool try_receive() {
    const auto arrived = [&] { return words_.try_receive(slots(), bytes_, flag_of(count_)); };
#pragma unroll 1
    for (; wait_for_message(arrived); advance(kPacketTurnBytes)) {
      words_.store(data_, bytes_);
      if (bytes_ <= kPacketTurnBytes) return true;
    }
    return false;
  }

 private:
  [[nodiscard]] __device__ Packet* slots() const {
    return link_.packet_slot(count_) + offset_ / sizeof(std::uint64_t);
  }

  Words words_;
};

/// Its first vectors pass through registers in one go. `copy_any` takes whatever is left.
class EagerPart : public ShortPart {
 public:
  static constexpr bool kNeedsFences = true;

  __device__ EagerPart(const Envelope& message, const Link& link, unsigned offset, unsigned at_most)
      : ShortPart(message, link, offset, at_most),
        vector_count_(reinterpret_cast<std::uintptr_t>(data_) % sizeof(Vector) == 0
                          ? smaller<unsigned>(bytes_ / sizeof(Vector), kLoads * kWarp)
                          : 0) {
    if (message.receives == 0) load(data_);
  }

  [[nodiscard]] __device__ bool try_send() {
    if (!wait_for_room()) return false;
    store(slot(), data_);
    return true;
  }

  [[nodiscard]] __device__ bool try_receive() {
    const auto written = [&] { return device::has_reached(link_.load_written(), count_ + 1); };
    if (!wait_for_message(written)) return false;
    load(slot());
    store(data_, slot());
    return true;
  }

  __device__ void end_step() const {
    ShortPart::end_step();
    if (message_.receives == 0) link_.send_written(count_ + message_.slots);
  }

 private:
  using Vector = device::Vector;

  static constexpr int kLoads = 20;
  static constexpr int kWarp = device::Warp::kSize;

  [[nodiscard]] __device__ std::byte* slot() const {
    return device::global(link_.eager_slot(message_, count_) + offset_);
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
    if (done != bytes_) [[unlikely]] {
      copy_any(to + done, from + done, bytes_ - done);
    }
  }

  unsigned vector_count_;
  Vector vectors_[kLoads];
};

}  // namespace symmem::gpu::messages
