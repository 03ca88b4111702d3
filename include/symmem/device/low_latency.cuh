// The low-latency (LL) protocol: data travels in packets that carry the call's epoch, so it crosses
// a link once and needs no fence. It touches no memory of a peer's but its packet slots, so only
// block 0 checks the headers, and does so while the data is on its way.
//
// A thread pushes all its items, and then receives them. The thread that receives an item has the
// index of the threads that pushed it. Send only what the receiver will wait for.
#pragma once

#include <cstdint>
#include <type_traits>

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

  /// Sends to this rank itself, which then counts among the senders.
  __device__ __forceinline__ void send_to_self(const Data& data) const {
    store_if(true, slots(detail::workspace(group())), data);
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
  template <Session::Awaited kAwaited = Session::Awaited::packets, class Senders, class Use>
  [[nodiscard]] __device__ __forceinline__ bool receive(const Senders& senders, const Data& mine,
                                                        Use use) const {
    if (!is_valid()) return false;
    const Inbox<Senders> inbox{slots(detail::workspace(group())) + slot_, session_.packet_flag(),
                               senders, mine};
    Batch batch;
    const bool arrived = session_.wait<kAwaited>([&] {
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

  // The same three, with every peer.

  __device__ __forceinline__ void send_each(int first, const Batch& batch) const {
    send_each([&](int steps) { return size().has(steps); }, first, batch);
  }

  __device__ __forceinline__ void send_all(const Data& data) const {
    send_all([&](int steps) { return size().has(steps); }, data);
  }

  template <Session::Awaited kAwaited = Session::Awaited::packets, class Use>
  [[nodiscard]] __device__ __forceinline__ bool receive(const Data& mine, Use use) const {
    const unsigned peers = ((1U << size().count % 32) - 1) ^ 1U << group().rank % 32;
    const auto is_peer = [&](int rank) {
      return Size::kUnrolled ? (peers >> rank & 1) != 0 : rank != group().rank && size().has(rank);
    };
    return receive<kAwaited>(is_peer, mine, use);
  }

 private:
  using Packet = arch::DensePacket;
  static constexpr int kPackets = (sizeof(Word) / 4);
  static constexpr unsigned kSenderSlots = kPackets * Warp::kSize;
  using Packed = Array<arch::PacketWords, kPackets>;

  template <class Senders>
  struct Inbox {
    const Packet* slots;
    std::uint32_t flag;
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
          batch[index][part] = packets[index][part].data();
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
    // With constant steps, the first address takes no instruction.
    Packet* peer = Size::kUnrolled ? as<Packet>(group().internal.packets[steps - 1])
                                   : slots(detail::workspace(group(), rank_after(group(), steps)));
    store_if(wanted, peer, data);
  }

  __device__ __forceinline__ void store_if(bool wanted, Packet* receiver, const Data& data) const {
    if (!is_valid()) return;
    Packet* slot = receiver + (slot_ + group().rank * kSenderSlots);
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

/// The largest block for a kernel whose threads hold that many `batches` of packets at once.
template <class Word, int kMost>
constexpr int packet_threads(int batches) {
  const std::size_t packets = batches * GroupSize<kMost>::kBatch * (sizeof(Word) / 4);
  return GroupSize<kMost>::kUnrolled && packets <= 8 ? 2 * arch::kMaxThreads : arch::kMaxThreads;
}

/// The items that the grid's threads share, in each stage of a kernel.
struct Items {
  unsigned pushed;
  unsigned received;
  unsigned replies = 0;
};

struct NoReplies {
  __device__ bool operator()(const Session& /*session*/, unsigned /*item*/) const { return true; }
};

/// A whole kernel: `push(session, item, fetch(item))` for each item, and then `receive(session,
/// item)`. Every fetch runs one step ahead: the first overlaps drawing the epoch. What `receive`
/// sends in a second phase, `receive_reply(session, item)` takes.
///
/// Those two wait once, and return false if the wait does. They must not have written or sent
/// anything by then, since after a recall the leader starts that item again.
template <class Fetch, class Push, class Receive, class ReceiveReply = NoReplies>
// NOLINTNEXTLINE(readability-function-cognitive-complexity): its stages share their cursors.
__device__ __forceinline__ void run_packets(const GroupHandle& group, Items items, Fetch fetch,
                                            Push push, Receive receive,
                                            ReceiveReply receive_reply = {}) {
  constexpr unsigned kReplying = 1U << 31;  // Marks `received` in the last stage.
  await_stream();
  const Threads threads = interleaved_grid(blockIdx.x);
  unsigned pushed = threads.index;
  unsigned received = threads.index;
  decltype(fetch(0U)) next{};
  if (pushed < items.pushed) next = fetch(pushed);

  Session session(group);
  if (!session) return;
  session.announce();
  const auto cursor = [&] {
    return &detail::workspace(group).cursors[session.block()][threadIdx.x];
  };
#pragma unroll 1
  while (true) {
#pragma unroll 1
    for (; pushed < items.pushed; pushed += threads.count) {
      const auto current = next;
      if (pushed + threads.count < items.pushed) next = fetch(pushed + threads.count);
      push(session, pushed, current);
    }
    bool ok = session.block() != 0 || session.check_signature();
    jitter(group);

#pragma unroll 1
    while (ok && received < items.received) {
      ok = receive(session, received);
      if (ok) received += threads.count;
    }
    if (!std::is_same_v<ReceiveReply, NoReplies> && ok) {
      jitter(group);
      if (received < kReplying) received = kReplying + session.grid().index;
#pragma unroll 1
      while (ok && received - kReplying < items.replies) {
        ok = receive_reply(session, received - kReplying);
        if (ok) received += threads.count;
      }
    }
    const auto note_progress = [&] { store_flag(cursor(), received, std::memory_order_relaxed); };
    if (!session.close(ok, note_progress)) [[likely]] {
      return;
    }

    const unsigned first = session.grid().index;
    pushed = session.resumes() ? items.pushed : first;
    received = session.resumes() ? load_flag(cursor(), std::memory_order_relaxed) : first;
    next = pushed < items.pushed ? fetch(pushed) : decltype(next){};
  }
}

}  // namespace symmem::device
