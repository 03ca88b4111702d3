// The low-latency (LL) protocol: data travels in packets that carry the call's epoch, so it crosses
// a link once and needs no fence. It touches no memory of a peer's but its packet slots, so only
// block 0 checks the headers, and does so while the data is on its way.
//
// A thread pushes all its items, and then receives them. The thread that receives an item has the
// index of the threads that pushed it. Send only what the receiver will wait for.
#pragma once

#include <cstdint>
#include <type_traits>

#include <symmem/device/mailbox.cuh>

namespace symmem::device {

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
  unsigned finished = 0;
};

/// A stage that a kernel does not have.
struct NoStage {
  __device__ bool operator()(const Session& /*session*/, unsigned /*item*/) const { return true; }
};

}  // namespace symmem::device

namespace symmem::detail {

/// The leader checks the headers, and holds the stream until one of its warps has them all. The
/// result is the same in a whole warp.
__device__ __forceinline__ bool check_headers(const device::Session& session) {
  using device::Warp;
  if (session.block() == 0) {
    if (!Warp::all(session.check_signature())) return false;
    if (!session.has_peer() || session.group().size > static_cast<int>(Warp::kSize)) return true;
  }
  session.release_stream();
  return true;
}

/// The `finish` stage of `run_packets`, which waits for other blocks of the same grid. A leader
/// that takes over would wait for work that it has yet to do, so it puts the stage off, for each
/// logical block that it runs, until it has run them all.
template <class Finish>
class LastStage {
 public:
  __device__ LastStage(unsigned items, Finish finish) : items_(items), finish_(finish) {}

  /// All threads call it once for each logical block. Returns `ok`, unless a wait ends.
  __device__ __forceinline__ bool run_or_put_off(const device::Session& session, bool ok) {
    if (!kExists) return ok;
    if (device::Session::may_wait_for_grid(ok)) [[likely]] {
      return ok && run(session, session.block());
    }
    if (threadIdx.x == 0) put_off()[count_] = session.block();
    ++count_;
    return ok;
  }

  [[nodiscard]] __device__ bool is_behind() const { return kExists && count_ != 0; }

  /// All threads call it after the last `Session::close`, which has synchronised the block.
  __device__ __forceinline__ void catch_up(const device::Session& session, bool ok) const {
    if (!is_behind()) return;
#pragma unroll 1
    for (unsigned index = 0; ok && index < count_; ++index) ok = run(session, put_off()[index]);
    if (device::Block::all(ok)) device::Session::close_elsewhere(session.group());
  }

 private:
  static constexpr bool kExists = !std::is_same_v<Finish, device::NoStage>;

  __device__ static std::uint8_t* put_off() {
    static_assert(kMaxBlocks <= 256);
    __shared__ std::uint8_t blocks[kMaxBlocks];
    return blocks;
  }

  __device__ __forceinline__ bool run(const device::Session& session, unsigned block) const {
    const device::Threads threads = device::interleaved_grid(block);
#pragma unroll 1
    for (unsigned item = threads.index; item < items_; item += threads.count) {
      if (!finish_(session, item)) return false;
    }
    return true;
  }

  unsigned items_;
  Finish finish_;
  unsigned count_ = 0;
};

}  // namespace symmem::detail

namespace symmem::device {

/// A whole kernel: `push(session, item, fetch(item))` for each item, and then `receive(session,
/// item)`. Every fetch runs one step ahead: the first overlaps opening the session. What `receive`
/// sends in a second phase, `receive_reply(session, item)` takes.
///
/// Those two wait once, and return false if the wait does. They must not have written or sent
/// anything by then, since after a recall the leader starts that item again.
///
/// Last comes `finish(session, item)`, the only stage that may wait for other blocks of this rank:
/// for what their earlier stages sent to a `GridMailbox`. It may run twice for an item.
///
/// Where the counts of items are multiples of a warp and every stage's result is the same in a
/// whole warp, whole warps call the stages.
template <class Fetch, class Push, class Receive, class ReceiveReply = NoStage,
          class Finish = NoStage>
// NOLINTNEXTLINE(readability-function-cognitive-complexity): its stages share their cursors.
__device__ __forceinline__ void run_packets(const GroupHandle& group, Items items, Fetch fetch,
                                            Push push, Receive receive,
                                            ReceiveReply receive_reply = {}, Finish finish = {}) {
  constexpr unsigned kReplying = 1U << 31;  // Marks `received` among the replies.
  const Threads threads = interleaved_grid(blockIdx.x);
  unsigned pushed = threads.index;
  unsigned received = threads.index;
  decltype(fetch(0U)) next{};
  Session session(group, [&] {
    if (pushed < items.pushed) next = fetch(pushed);
  });
  if (!session) return;
  session.announce();
  const auto cursor = [&] {
    return &detail::workspace(group).cursors[session.block()][threadIdx.x];
  };
  detail::LastStage last_stage(items.finished, finish);
#pragma unroll 1
  while (true) {
#pragma unroll 1
    for (; pushed < items.pushed; pushed += threads.count) {
      const auto current = next;
      if (pushed + threads.count < items.pushed) next = fetch(pushed + threads.count);
      push(session, pushed, current);
    }
    bool ok = detail::check_headers(session);
    jitter(group);

#pragma unroll 1
    while (ok && received < items.received) {
      ok = receive(session, received);
      if (ok) received += threads.count;
    }
    if (!std::is_same_v<ReceiveReply, NoStage> && ok) {
      jitter(group);
      if (received < kReplying) received = kReplying + session.grid().index;
#pragma unroll 1
      while (ok && received - kReplying < items.replies) {
        ok = receive_reply(session, received - kReplying);
        if (ok) received += threads.count;
      }
    }
    ok = last_stage.run_or_put_off(session, ok);
    const auto note_progress = [&] { store_flag(cursor(), received, std::memory_order_relaxed); };
    if (!session.close(ok, note_progress, last_stage.is_behind())) [[likely]] {
      last_stage.catch_up(session, ok);
      return;
    }

    const unsigned first = session.grid().index;
    pushed = session.resumes() ? items.pushed : first;
    received = session.resumes() ? load_flag(cursor(), std::memory_order_relaxed) : first;
    next = pushed < items.pushed ? fetch(pushed) : decltype(next){};
  }
}

}  // namespace symmem::device
