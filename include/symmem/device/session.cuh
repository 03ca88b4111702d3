// How every collective begins and ends.
//
// Its blocks draw the call's epoch from device memory, so graphs replay. Block 0 pushes a header to
// every rank, and no rank finishes before it has checked all of them. A rank that has finished call
// n + 1 therefore knows that every rank has finished call n: two sets of slots are enough.
//
// "Block" means a logical block here, as `scheduler.cuh` describes.
#pragma once

#include <cstdint>

#include <symmem/device/detail/jitter.cuh>
#include <symmem/device/packet.cuh>
#include <symmem/device/scope.cuh>
#include <symmem/device/vector.cuh>
#include <symmem/device/wait.cuh>

#include <symmem/device/detail/scheduler.cuh>
#include <symmem/device/detail/workspace.hpp>

namespace symmem::gpu {

using namespace detail;

using device::Packet;

/// What a dense packet carries.
using Triple = uint3;

__device__ inline Triple triple_in(Packet packet) {
  const auto words = detail::bit_cast<uint4>(packet);
  return {words.x, words.y, words.z};
}

/// Under dependent launch, waits for the kernel ahead and its writes. Otherwise it does nothing.
__device__ inline void await_stream() { detail::ptx::grid_dependency_wait(); }

__device__ inline Workspace& workspace(const GroupHandle& group) {
  return *reinterpret_cast<Workspace*>(group.internal.state);
}

__device__ inline Workspace& workspace(const GroupHandle& group, int peer) {
  // `peers[peer]`, knowing that there is no offset and that a stride fits in 32 bits.
  const auto& [base, stride, table, offset] = group.internal.peers;
  const std::uint64_t flat =
      std::uint64_t{static_cast<unsigned>(peer)} * static_cast<unsigned>(stride);
  return *reinterpret_cast<Workspace*>(static_cast<unsigned>(stride) != 0 ? base + flat
                                                                          : table[peer]);
}

/// The rank `steps` after this one, so that ranks do not all start on the same link.
__device__ inline int rank_after(const GroupHandle& group, int steps) {
  const int rank = group.rank + steps;
  return rank < group.size ? rank : rank - group.size;
}

/// The inverse of `rank_after`.
__device__ inline int steps_to(const GroupHandle& group, int peer) {
  return peer >= group.rank ? peer - group.rank : peer + group.size - group.rank;
}

/// The grid's threads, numbered so that even a few warps of work use every block's SM.
__device__ inline device::Threads interleaved_grid(unsigned block) {
  constexpr unsigned kWarp = device::Warp::kSize;
  return {(threadIdx.x / kWarp * gridDim.x + block) * kWarp + threadIdx.x % kWarp,
          gridDim.x * blockDim.x};
}

/// The call's signature, which all ranks must share, and `kExtra` words that may differ.
template <int kExtra>
struct Header {
  static_assert(2 + kExtra <= kHeaderWords);
  Word extra[kExtra > 0 ? kExtra : 1];
};

class Session {
 public:
  /// Every thread of every block constructs it. Synchronises the block.
  __device__ explicit Session(const GroupHandle& group) : group_(group) {
    if (threadIdx.x == 0) board().epoch = draw_epoch(group);
    __syncthreads();
    epoch_ = board().epoch;
    if (calls_until_clearing(epoch_) == 0 && blockIdx.x == 0) [[unlikely]] {
      clear(workspace(group).packets[1 - set()]);
    }
  }

  /// Whether this thread block has work. It has none if an
  /// earlier call is still running, or any rank has given up. The same in the whole block.
  __device__ explicit operator bool() const { return epoch_ != 0; }

  [[nodiscard]] __device__ unsigned block() const { return block_; }

  /// Whether a recalled thread block has done some of that logical block's work.
  [[nodiscard]] __device__ bool resumes() const { return resumes_; }

  /// A block's last threads, which have the least data to move, each look after one rank's header.
  [[nodiscard]] __device__ static int peer() {
    return static_cast<int>(blockDim.x - 1 - threadIdx.x);
  }
  [[nodiscard]] __device__ bool has_peer() const { return peer() < group_.size; }

  /// Relaxed: a header vouches only for local memory that earlier kernels wrote.
  template <int kExtra = 0>
  __device__ void announce(const Header<kExtra>& header = {}) const {
    detail::jitter(group_);
    if (block_ != 0 || !has_peer()) return;
    Packet* slots = header_slots(workspace(group_, peer()), group_.rank);
#pragma unroll
    for (int word = 0; word < 2 + kExtra; ++word) {
      send(slots + word, word < 2 ? group_.internal.operation[word] : header.extra[word - 2]);
    }
  }

  /// Waits for the header of this thread's peer, if it has one, and checks the signature. False
  /// after a fault or a recall, so a block must have done nothing yet that it could not do again.
  template <int kExtra>
  [[nodiscard]] __device__ bool receive_header(Header<kExtra>& header) const {
    if (!has_peer()) return true;
    const Packet* slots = header_slots(workspace(group_), peer());
    Packet packets[2 + kExtra];
    bool agreed = true;
    bool all_started = true;
    const auto probe = [&] {
      bool complete = true;
#pragma unroll
      for (int word = 0; word < 2 + kExtra; ++word)
        packets[word] = device::load_packet(slots + word);
      if (block_ == 0) all_started = scheduler().all_started();
#pragma unroll
      for (const Packet& packet : packets) complete &= is_current(packet);
      // A peer in another protocol may send fewer words, so judge the signature on its own.
      agreed = !is_current(packets[0]) || !is_current(packets[1]) ||
               (packets[0].data == group_.internal.operation[0] &&
                packets[1].data == group_.internal.operation[1]);
      return complete || !agreed ? detail::kNobody : peer();
    };
    const bool arrived = wait<Awaited::header>(probe);
    if (!all_started) takes_over_ = true;
    if (!agreed) [[unlikely]] {
      report_mismatch(group_, packets[0].data, packets[1].data);
    }
#pragma unroll
    for (int word = 0; word < kExtra; ++word) header.extra[word] = packets[2 + word].data;
    return arrived && agreed;
  }

  [[nodiscard]] __device__ bool check_signature() const {
    Header<0> header;
    return receive_header(header);
  }

  /// Which of the two sets of slots this call uses.
  [[nodiscard]] __device__ unsigned set() const { return epoch_ % 2; }

  /// This call's packet slots on a rank.
  [[nodiscard]] __device__ Packet* slots(Workspace& owner) const {
    return reinterpret_cast<Packet*>(owner.packets[set()]);
  }

  [[nodiscard]] __device__ Packet stamp(Word data) const { return {data, epoch_}; }
  [[nodiscard]] __device__ Packet stamp(Triple data) const {
    return detail::bit_cast<Packet>(uint4{data.x, data.y, data.z, dense_flag()});
  }

  template <class Cargo>
  __device__ void send(Packet* slot, Cargo data) const {
    device::store_packet(slot, stamp(data));
  }

  [[nodiscard]] __device__ bool is_current(Packet packet) const { return packet.flag == epoch_; }
  [[nodiscard]] __device__ bool is_current_dense(Packet packet) const {
    return packet.flag >> 32 == dense_flag();
  }

  enum class Awaited {
    header,   ///< The leader may recall the other blocks.
    packets,  ///< A recall ends the wait.
    replies,  ///< It does not. The thread knows that every rank has started the call.
  };

  /// False after a fault or a recall.
  template <Awaited kAwaited = Awaited::packets, class Probe>
  [[nodiscard]] __device__ __forceinline__ bool wait(Probe probe) const {
    int rank = detail::kNobody;
    detail::Patience patience;
    return detail::spin_until(
        [&] {
          rank = probe();
          return rank == detail::kNobody;
        },
        [&](std::uint64_t waited_ns) {
          if (kAwaited == Awaited::header && block_ == 0) takes_over_ = true;
          patience = after_long_wait(group_, epoch_, kAwaited, rank, waited_ns, patience);
          return patience.is_over();
        });
  }

  [[nodiscard]] __device__ static std::uint32_t load_aborted_rank(const GroupHandle& group) {
    return device::load_flag(&group.internal.state->aborted_rank, std::memory_order_relaxed);
  }

  /// If a rank has given up, waits until the host knows why, so that the first fault stays first.
  [[nodiscard]] __device__ static bool carry_on(const GroupHandle& group,
                                                std::uint32_t aborted_rank) {
    return aborted_rank == 0 ||
           detail::wait_for_ranks(group, {}, [&] { return static_cast<int>(aborted_rank - 1); });
  }

  /// Follows the last read of peers' memory. False in one thread of the block if a peer had given
  /// up, and may have reused it.
  [[nodiscard]] __device__ static bool read_in_time(const GroupHandle& group) {
    return peer() != 0 || carry_on(group, load_aborted_rank(group));
  }

  /// Begins a kernel that is not a collective, so that it passes on nothing that a failed call has
  /// spoilt. The same in the whole block.
  [[nodiscard]] __device__ static bool nobody_gave_up(const GroupHandle& group) {
    return device::Block::all(read_in_time(group));
  }

  /// Ends the logical block, and returns whether this thread block has another to run. `ok`
  /// tells whether this thread did its part. If any did not, all call `note_progress()`.
  template <class NoteProgress>
  __device__ __forceinline__ bool close(bool ok, NoteProgress note_progress) {
    if (device::Block::all(ok && !takes_over_)) [[likely]] {
      detail::ptx::launch_dependents();  // No sooner, or they could take SMs that peers still need.
      if (threadIdx.x == 0) scheduler().finish();
      return false;
    }
    ok = device::Block::all(ok);
    if (!ok) note_progress();
    device::Block::sync();
    if (threadIdx.x == 0) schedule_next(group_, epoch_, block_, ok);
    device::Block::sync();
    block_ = board().block;
    takes_over_ = true;
    resumes_ = board().remainder == Remainder::some;
    return board().remainder != Remainder::none;
  }

  __device__ __forceinline__ bool close(bool ok) {
    return close(ok, [] {});
  }

  [[nodiscard]] __device__ const GroupHandle& group() const { return group_; }

 private:
  /// What one thread tells the rest of its thread block.
  struct Board {
    std::uint64_t epoch;
    unsigned block;
    Remainder remainder;
  };

  __device__ static Board& board() {
    __shared__ Board shared;
    return shared;
  }

  __device__ static Scheduler scheduler(const GroupHandle& group, std::uint64_t epoch) {
    return {group.internal.state->collectives, workspace(group).claims, epoch};
  }
  [[nodiscard]] __device__ Scheduler scheduler() const { return scheduler(group_, epoch_); }

  // A small call is bound by the instructions that one warp fetches, so all that is rare lies in
  // functions of its own.

  /// Only a missing header is cause for a recall: with them all, every rank's leader is running.
  /// A fault report lists the ranks that have sent none.
  __device__ __noinline__ static detail::Patience after_long_wait(const GroupHandle& group,
                                                                  std::uint64_t epoch,
                                                                  Awaited awaited, int rank,
                                                                  std::uint64_t waited_ns,
                                                                  detail::Patience patience) {
    const Scheduler blocks = scheduler(group, epoch);
    if (!Scheduler::leads()) {
      if (awaited != Awaited::replies && blocks.is_recalled()) return detail::Patience::over();
    } else if (awaited == Awaited::header && blocks.is_time_to_recall(group, waited_ns)) {
      blocks.recall();
    }
    constexpr int kStride = kHeaderWords * kPacketBytes / sizeof(std::uint64_t);
    const auto* headers = reinterpret_cast<const Packet*>(workspace(group).headers[epoch % 2]);
    patience.is_over(group, rank, waited_ns, {&headers->flag, kStride, epoch});
    return patience;
  }

  __device__ __noinline__ static void report_mismatch(const GroupHandle& group, Word first,
                                                      Word second) {
    detail::report(group, detail::Cause::mismatch, peer(), {first, second});
  }

  /// Ends this thread block, or puts the logical block that it runs after `block` on the board.
  __device__ __noinline__ static void schedule_next(const GroupHandle& group, std::uint64_t epoch,
                                                    unsigned block, bool ok) {
    const Scheduler blocks = scheduler(group, epoch);
    Remainder remainder = Remainder::none;
    if (ok) {
      const bool needless = block == 0 && !blocks.is_recalled() && blocks.all_started();
      while (!needless && remainder == Remainder::none && ++block < gridDim.x)
        remainder = blocks.take(group, block);
      if (remainder == Remainder::none) blocks.finish();
    } else if (!detail::joins_failure(group)) {
      blocks.hand_back();
    }
    board().block = block;
    board().remainder = remainder;
  }

  /// No whole epoch has the top bit, so neither kind of packet can pass for the other.
  [[nodiscard]] __device__ unsigned dense_flag() const {
    return static_cast<unsigned>(epoch_ % kDenseEpochs + kDenseEpochs);
  }

  /// Empties the next call's slots, which no peer fills before it has this call's header.
  __device__ __noinline__ static void clear(std::byte* slots) {
#pragma unroll 1
    for (unsigned slot = threadIdx.x; slot < kPacketSlots; slot += blockDim.x) {
      device::store_packet(reinterpret_cast<Packet*>(slots) + slot, {});
    }
    detail::ptx::fence_acq_rel();
    __syncthreads();
  }

  /// 0 if this thread block has nothing to run.
  __device__ static std::uint64_t draw_epoch(const GroupHandle& group) {
    const std::uint32_t aborted_rank = load_aborted_rank(group);
    Scheduler blocks = scheduler(group, 0);
    const auto [claim, overlaps, turned_away] = blocks.draw();
    if (overlaps || turned_away || aborted_rank != 0) [[unlikely]] {
      stay_out(group, blocks.epoch, claim, overlaps, aborted_rank);
      return 0;
    }
    return blocks.epoch;
  }

  __device__ __noinline__ static void stay_out(const GroupHandle& group, std::uint64_t epoch,
                                               std::uint64_t claim, bool overlaps,
                                               std::uint32_t aborted_rank) {
    if (overlaps) {
      detail::report(group, detail::Cause::overlap, group.rank);
    } else if (carry_on(group, aborted_rank)) {
      scheduler(group, epoch).leave(claim);
    }
  }

  [[nodiscard]] __device__ Packet* header_slots(Workspace& owner, int sender) const {
    return reinterpret_cast<Packet*>(owner.headers[set()][sender]);
  }

  const GroupHandle& group_;
  std::uint64_t epoch_;
  unsigned block_ = blockIdx.x;
  bool resumes_ = false;
  mutable bool takes_over_ = false;  // The leader must look at the other logical blocks.
};

/// A whole kernel: calls `work(call)` in all threads, for each logical block that this thread block
/// runs. It returns whether this thread did its part.
template <class Work>
__device__ __forceinline__ void run_collective(const GroupHandle& group, Work work) {
  await_stream();
  Session call(group);
  if (!call) return;
#pragma unroll 1
  while (call.close(work(call))) {
  }
}

}  // namespace symmem::gpu
