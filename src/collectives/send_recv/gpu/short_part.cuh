// One warp's part of an eager message, without the bookkeeping of the rounds: a short call is bound
// by the instructions that a warp must fetch, and by loads that wait for each other.
//
// `try_send` and `try_receive` wait only briefly. If they fail, they have done nothing that the
// rounds cannot do again. Once every warp has moved its part, one thread calls `end_step`.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/burst.cuh>
#include <symmem/device/detail/spin.cuh>
#include <symmem/device/scope.cuh>

#include "collectives/send_recv/gpu/batch.hpp"
#include "collectives/send_recv/gpu/link.cuh"
#include "collectives/send_recv/gpu/posting.cuh"

namespace symmem::gpu::messages {

/// It moves in bursts of `kRuns`.
template <int kRuns>
class ShortPart {
 public:
  /// It can run before the kernel ahead has ended.
  __device__ ShortPart(const Transfer& transfer, const Envelope& message, const Link& link,
                       unsigned offset, unsigned at_most)
      : transfer_(transfer), message_(message), link_(link), offset_(offset) {
    // As `Envelope::piece` would give it, but in 32 bits.
    const auto share = static_cast<unsigned>(message.share);
    const unsigned start = link.stripe() * share;
    const auto length = static_cast<unsigned>(backend::message_bytes(message.label));
    const unsigned stop = smaller(start + smaller(share, offset + at_most), length);
    data_ = message.data + (start + offset);
    bytes_ = stop - smaller(stop, start + offset);
  }

  /// Starts every load that needs nothing from the peer.
  __device__ __forceinline__ void prepare() {
    step_ = link_.load_count();
    consumed_ = link_.load_consumed();
    if (message_.receives == 0 && is_plain()) burst_.load_whole(data_, bytes_);
  }

  /// The link's, before this step.
  [[nodiscard]] __device__ std::uint64_t count() const { return step_; }

  // Both call `under_way()` once the peer has begun or is not needed, and `moved()` once they are
  // done with the slots.

  template <class UnderWay, class Moved>
  [[nodiscard]] __device__ __forceinline__ bool try_send(UnderWay under_way, Moved moved) {
    const auto has_slots = [&] {
      if (has_room(step_, consumed_, message_.slots)) return true;
      consumed_ = link_.load_consumed();
      return false;
    };
    if (!wait_briefly(has_slots)) return false;
    if (is_plain()) [[likely]] {
      burst_.send(slots(), bytes_, flag());
    } else {
      send_any(data_, slots(), bytes_, flag());
    }
    moved();
    under_way();
    return true;
  }

  template <class UnderWay, class Moved>
  [[nodiscard]] __device__ __forceinline__ bool try_receive(UnderWay under_way, Moved moved) {
    if (!is_plain()) [[unlikely]] {
      if (!wait_briefly([&] { return is_announced(); })) return false;
      under_way();
      if (!try_receive_any(data_, slots(), bytes_, flag())) return false;
      moved();
      return true;
    }
    if (kRuns > kLeastRuns) {  // Polls of so many packets would get in their sender's way.
      const auto begun = [&] {
        return bytes_ != 0 ? arch::load(slots()).has_flag(flag()) : is_announced();
      };
      if (!wait_briefly(begun)) return false;
      under_way();
    }
    const auto arrived = [&] {
      const bool announced = is_announced();
      return burst_.try_receive(slots(), bytes_, flag()) && announced;
    };
    if (!wait_briefly(arrived)) return false;
    if (kRuns <= kLeastRuns) under_way();
    moved();
    burst_.store_whole(data_, bytes_);
    return true;
  }

  __device__ void end_step() const {
    if (message_.receives != 0) {
      link_.send_consumed(step_, message_.slots);
    } else {
      link_.send_header(step_, message_.label);
    }
    link_.store_count(step_ + message_.slots);
  }

 private:
  using Burst = device::Burst<kRuns>;

  /// It ends where a wait would begin to look at its deadline. The same in the whole warp.
  template <class Condition>
  [[nodiscard]] __device__ __forceinline__ bool wait_briefly(Condition condition) const {
    const auto note = [&](bool first) {
      if (threadIdx.x % device::Warp::kSize == 0) note_wait(transfer_, message_.peer, first);
    };
    return detail::spin_until([&] { return device::Warp::all(condition()); },
                              [](std::uint64_t) { return true; }, note);
  }

  [[nodiscard]] __device__ DensePacket* slots() const {
    return Burst::slots_at(link_.ring_slot(step_, message_.slots), offset_);
  }

  [[nodiscard]] __device__ arch::PacketFlag flag() const { return link_.ring_flag(step_); }

  /// The rounds report a mismatch.
  [[nodiscard]] __device__ bool is_announced() const {
    const Packet header = link_.load_header(step_);
    return ((header.flag ^ flag_of(step_)) | (header.data ^ message_.label)) == 0;
  }

  /// One burst of whole words. Other parts take the next two functions.
  [[nodiscard]] __device__ bool is_plain() const {
    return bytes_ <= Burst::kBytes && Burst::is_whole(data_, bytes_);
  }

  __device__ __forceinline__ static void send_any(const std::byte* data, DensePacket* slots,
                                                  unsigned bytes, arch::PacketFlag flag) {
#pragma unroll 1
    for (unsigned done = 0; done < bytes; done += Burst::kBytes) {
      Burst burst;
      burst.load(data + done, bytes - done);
      burst.send(Burst::slots_at(slots, done), bytes - done, flag);
    }
  }

  __device__ __forceinline__ bool try_receive_any(std::byte* data, const DensePacket* slots,
                                                  unsigned bytes, arch::PacketFlag flag) const {
#pragma unroll 1
    for (unsigned done = 0; done < bytes; done += Burst::kBytes) {
      Burst burst;
      const auto arrived = [&] {
        return burst.try_receive(Burst::slots_at(slots, done), bytes - done, flag);
      };
      if (!wait_briefly(arrived)) return false;
      burst.store(data + done, bytes - done);
    }
    return true;
  }

  const Transfer& transfer_;
  const Envelope& message_;
  const Link& link_;
  std::uint64_t step_ = 0;
  std::uint64_t consumed_ = 0;

  unsigned offset_;  // From the start of the stripe.
  std::byte* data_;
  unsigned bytes_;
  Burst burst_;
};

}  // namespace symmem::gpu::messages
