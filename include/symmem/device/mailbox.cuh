// Where the packets of the low-latency (LL) protocol go. low_latency.cuh has the protocol.
#pragma once

#include <cstdint>

#include <symmem/device/arch/packet.cuh>
#include <symmem/device/group_size.cuh>
#include <symmem/device/payload.cuh>
#include <symmem/device/ring.hpp>
#include <symmem/device/session.cuh>

namespace symmem::device {

/// One item's packet slots, on every rank, in one of a call's `phases`. A warp's slots for a sender
/// are contiguous, and the senders' lie at constant distances.
///
/// An item past `most_packet_items`, or a `kMost` that does not suit the group, fails the group. A
/// kernel whose launcher has ruled both out can save those instructions with `kChecked`.
template <class Word, int kMost, bool kChecked = true>
class Mailbox {
 public:
  using Size = GroupSize<kMost>;
  using Data = Payload<Word>;
  using Batch = Array<Data, Size::kBatch>;

  __device__ Mailbox(const Session& session, unsigned item, unsigned phase = 0, unsigned phases = 1)
      : session_(session),
        slot_(session.set() * detail::kPacketSlots + item % Warp::kSize +
              (item / Warp::kSize * phases + phase) * size().count * kSenderSlots),
        valid_(!kChecked || check(session, item, phases)) {}

  /// Sends `batch[i]` to the rank `first + i` steps on, if `receivers(steps)`.
  template <class Receivers>
  __device__ __forceinline__ void send_each(const Receivers& receivers, int first,
                                            const Batch& batch) const {
#pragma unroll
    for (int index = 0; index < Size::kBatch; ++index) {
      const int steps = first + index;
      if (steps != 0 && (Size::kUnrolled || steps < size().count))
        send_if(receivers(steps), steps, batch[index]);
    }
  }

  /// Sends to one peer.
  __device__ __forceinline__ void send(int peer, const Data& data) const {
    send_if(true, steps_to(group(), peer), data);
  }

  /// Sends all of them the same.
  template <class Receivers>
  __device__ __forceinline__ void send_all(const Receivers& receivers, const Data& data) const {
    Batch batch;
#pragma unroll
    for (Data& copy : batch.values) copy = data;
    size().for_each_batch([&](int first) { send_each(receivers, first, batch); });
  }

  /// Waits for each rank that is `senders(rank)`, and calls `use(batches)`. `batches(first rank)`
  /// has their data, and `mine` for every other rank. False as `Session::wait` is.
  template <class Senders, class Use>
  [[nodiscard]] __device__ __forceinline__ bool receive(const Senders& senders, const Data& mine,
                                                        Use use) const {
    if (!is_valid()) return false;
    const Inbox<Senders> inbox{slots(detail::workspace(group())) + slot_, session_.packet_flag(),
                               senders, mine};
    Batch batch;
    const bool arrived = session_.wait([&] {
      int awaited = kNobody;
      size().for_each_batch([&](int first) { batch = inbox.poll(first, awaited); });
      return awaited;
    });
    if (!arrived) return false;
    if constexpr (Size::kUnrolled) {
      use(OneBatch<Data, kMost>{batch});
    } else {
      use(inbox);  // It loads them again.
    }
    return true;
  }

  /// Waits for one peer. False as `Session::wait` is.
  [[nodiscard]] __device__ __forceinline__ bool receive_from(int peer, Data& data) const {
    const Packet* slot = slots(detail::workspace(group())) + (slot_ + peer * kSenderSlots);
    if (!is_valid()) return false;
    return session_.wait([&] {
      Packed parts;
      bool arrived = true;
#pragma unroll
      for (int part = 0; part < kPackets; ++part) {
        const Packet packet = arch::load(slot + part * Warp::kSize);
        parts[part] = packet.data(session_.packet_flag());
        arrived &= packet.has_flag(session_.packet_flag());
      }
      data = bit_cast<Data>(parts);
      return arrived ? kNobody : peer;
    });
  }

  // `send_each`, `send_all` and `receive` with every peer.

  __device__ __forceinline__ void send_each(int first, const Batch& batch) const {
    send_each([&](int steps) { return size().has(steps); }, first, batch);
  }

  __device__ __forceinline__ void send_all(const Data& data) const {
    send_all([&](int steps) { return size().has(steps); }, data);
  }

  template <class Use>
  [[nodiscard]] __device__ __forceinline__ bool receive(const Data& mine, Use use) const {
    const unsigned peers = ((1U << size().count % 32) - 1) ^ 1U << group().rank % 32;
    const auto is_peer = [&](int rank) {
      return Size::kUnrolled ? (peers >> rank & 1) != 0 : rank != group().rank && size().has(rank);
    };
    return receive(is_peer, mine, use);
  }

 private:
  using Packet = arch::DensePacket;
  static constexpr int kPackets = (sizeof(Word) / 4);
  static constexpr unsigned kSenderSlots = kPackets * Warp::kSize;
  using Packed = Array<arch::PacketWords, kPackets>;

  template <class Senders>
  struct Inbox {
    const Packet* slots;
    arch::PacketFlag flag;
    const Senders& senders;
    Data mine;

    /// Loads a batch, and sets `awaited` to a rank of it whose data has not arrived.
    __device__ __forceinline__ Batch poll(int first, int& awaited) const {
      Packet packets[Size::kBatch][kPackets];
#pragma unroll
      for (int index = 0; index < Size::kBatch; ++index) {
#pragma unroll
        for (int part = 0; part < kPackets; ++part) {
          const Packet* slot = slots + (first + index) * kSenderSlots + part * Warp::kSize;
          packets[index][part] = Packet::of(bit_cast<Packed>(mine)[part], flag);
          if (senders(first + index)) packets[index][part] = arch::load(slot);
        }
      }
      Array<Packed, Size::kBatch> batch;
#pragma unroll
      for (int index = 0; index < Size::kBatch; ++index) {
#pragma unroll
        for (int part = 0; part < kPackets; ++part) {
          batch[index][part] = packets[index][part].data(flag);
          if (!packets[index][part].has_flag(flag)) awaited = first + index;
        }
      }
      return bit_cast<Batch>(batch);
    }

    __device__ Batch operator()(int first) const {
      int awaited = kNobody;
      return poll(first, awaited);
    }
  };

  [[nodiscard]] __device__ const GroupHandle& group() const { return session_.group(); }
  [[nodiscard]] __device__ Size size() const { return {kMost == 2 ? 2 : group().size}; }

  [[nodiscard]] __device__ bool is_valid() const { return !kChecked || valid_; }

  __device__ static bool check(const Session& session, unsigned item, unsigned phases) {
    const GroupHandle& group = session.group();
    const std::size_t room = most_packet_items(group.size, sizeof(Word), phases);
    if (!Size{group.size}.is_valid()) {
      session.fail(Cause::wrong_group_size, group.rank, kMost, group.size);
      return false;
    }
    if (item >= room) session.fail(Cause::too_many_packets, group.rank, item, room);
    return item < room;
  }

  __device__ static Packet* slots(detail::Workspace& owner) { return as<Packet>(owner.packets); }

  __device__ __forceinline__ void send_if(bool wanted, int steps, const Data& data) const {
    if (!is_valid()) return;
    // With constant steps, the first address takes no instruction.
    Packet* peer = Size::kUnrolled ? as<Packet>(group().internal.packets[steps - 1])
                                   : slots(detail::workspace(group(), rank_after(group(), steps)));
    Packet* slot = peer + (slot_ + group().rank * kSenderSlots);
#pragma unroll
    for (int part = 0; part < kPackets; ++part) {
      arch::store_if(wanted, slot + part * Warp::kSize,
                     Packet::of(bit_cast<Packed>(data)[part], session_.packet_flag()));
    }
  }

  const Session& session_;
  unsigned slot_;
  bool valid_;
};

/// Packets among the warps of this rank's own grid, for the `finish` stage of `run_packets`. There
/// is a slot for each run of items that a `Mailbox` has room for, and any thread may read it.
class GridMailbox {
 public:
  using Data = Payload<std::uint32_t>;

  __device__ explicit GridMailbox(const Session& session) : session_(session) {}

  /// At most one thread of the grid may want to fill a slot.
  __device__ void send_if(bool wanted, unsigned slot, const Data& data) const {
    arch::store_if(wanted && slot < detail::kGridSlots, slots() + slot,
                   Packet::of(data, session_.packet_flag()));
  }

  /// Waits for each of `from` that is below `end`; the others give zeros. False as `Session::wait`
  /// is.
  template <int kCount>
  [[nodiscard]] __device__ __forceinline__ bool receive(const Array<unsigned, kCount>& from,
                                                        unsigned end,
                                                        Array<Data, kCount>& data) const {
    if (end > detail::kGridSlots) [[unlikely]] {
      session_.fail(Cause::too_many_packets, session_.group().rank, end - 1, detail::kGridSlots);
      return false;
    }
    const arch::PacketFlag flag = session_.packet_flag();
    return session_.wait([&] {
      Packet packets[kCount];
#pragma unroll
      for (int index = 0; index < kCount; ++index) {
        packets[index] = Packet::of({}, flag);
        if (from[index] < end) packets[index] = arch::load(slots() + from[index]);
      }
      bool arrived = true;
#pragma unroll
      for (int index = 0; index < kCount; ++index) {
        data[index] = packets[index].data(flag);
        arrived &= packets[index].has_flag(flag);
      }
      return arrived ? kNobody : session_.group().rank;
    });
  }

 private:
  using Packet = arch::DensePacket;

  [[nodiscard]] __device__ Packet* slots() const {
    return as<Packet>(session_.group().internal.state->grid_packets[session_.set()]);
  }

  const Session& session_;
};

}  // namespace symmem::device
