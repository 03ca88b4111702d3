// How every collective begins and ends.
//
// Its blocks draw the call's epoch from device memory, so graphs replay. Block 0 pushes a header to
// every rank, and no rank finishes before it has checked all of them. A rank that has finished call
// n + 1 therefore knows that every rank has finished call n: two sets of slots are enough.
//
// "Block" means a logical block here, as `scheduler.cuh` describes.
#pragma once

#include <cstdint>

#include <symmem/device/abort.cuh>
#include <symmem/device/arch/packet.cuh>
#include <symmem/device/detail/recording.cuh>
#include <symmem/device/detail/scheduler.cuh>
#include <symmem/device/detail/workspace.cuh>
#include <symmem/device/jitter.cuh>
#include <symmem/device/packet.cuh>
#include <symmem/device/scope.cuh>
#include <symmem/device/team.cuh>
#include <symmem/device/wait.cuh>

namespace symmem::device {

using detail::Cause;

/// Under dependent launch, waits for the kernel ahead and its writes. Otherwise it does nothing.
__device__ inline void await_stream() { detail::isa::grid_dependency_wait(); }

/// Starts to fetch a line into L2. Unlike a load, it may come before `await_stream`.
__device__ inline void prefetch(const void* address) { detail::isa::prefetch_to_l2(address); }

/// The grid's threads, numbered so that even a few warps of work use every block's SM.
__device__ inline Warps interleaved_grid(unsigned block) {
  constexpr unsigned kWarp = Warp::kSize;
  return {{(threadIdx.x / kWarp * gridDim.x + block) * kWarp + threadIdx.x % kWarp,
           gridDim.x * blockDim.x}};
}

/// Words that a rank sends with the call's signature. Unlike that, they may differ.
template <int kWords>
struct Header {
  static_assert(2 + kWords <= detail::kHeaderWords);
  std::uint64_t words[kWords > 0 ? kWords : 1];
};

/// One collective, as a thread block sees it. Blocks have one dimension and whole warps, with at
/// least a thread for each rank.
class Session {
 public:
  /// Every thread of every block constructs it. Synchronises the block.
  __device__ explicit Session(const GroupHandle& group) : Session(group, [] {}) {}

  /// It draws the epoch while the kernel ahead may still run, and then does `await_stream`. What
  /// `first_loads()` then fetches is in flight while it checks that earlier calls succeeded.
  template <class Loads>
  __device__ __forceinline__ Session(const GroupHandle& group, Loads first_loads) : group_(group) {
    const bool draws = peer() == 0;  // The last warp has the least data to fetch meanwhile.
    const std::uint64_t ticket = draws ? scheduler(group, 0).draw() : 0;
    if (draws) prefetch(detail::aborted_rank_word(group));
    await_stream();
    first_loads();
    if (draws) open(group, ticket);
    Block::sync();
    epoch_ = board().epoch;
    if (epoch_ == 0) [[unlikely]] {
      epoch_ = clear_if_due(group);
    }
  }

  /// Whether this thread block has work. It has none if an
  /// earlier call is still running, or any rank has given up. The same in the whole block.
  __device__ explicit operator bool() const { return epoch_ != 0; }

  [[nodiscard]] __device__ unsigned block() const { return block_; }

  /// The threads of all logical blocks.
  [[nodiscard]] __device__ Warps grid() const { return interleaved_grid(block_); }

  /// The same, for one long run in a call.
  [[nodiscard]] __device__ DrawingGrid drawing_grid() const {
    return {grid(), &group_.internal.state->tickets};
  }

  /// Whether a recalled thread block has done some of that logical block's work.
  [[nodiscard]] __device__ bool resumes() const { return resumes_; }

  /// A block's last threads, which have the least data to move, each look after one rank's header.
  [[nodiscard]] __device__ static int peer() {
    return static_cast<int>(blockDim.x - 1 - threadIdx.x);
  }
  [[nodiscard]] __device__ bool has_peer() const { return peer() < group_.size; }

  /// Whether `condition` holds in each thread that has a peer. Synchronises the block.
  [[nodiscard]] __device__ bool holds_for_all_ranks(bool condition) const {
    return Block::all(!has_peer() || condition);
  }

  /// In a short call, lets the next kernel of the stream start by dependent launch, once every
  /// block has called this. The leader must have every rank's header by then, or that kernel could
  /// take SMs that a peer needs.
  __device__ void release_stream() const {
    if (group_.internal.releases_early) detail::isa::launch_dependents();
  }

  /// Whether this logical block may now wait for others of its own grid. A leader may not while it
  /// could have to run them, or unless `ok` holds in all its threads. Synchronises the leader.
  [[nodiscard]] __device__ static bool may_wait_for_grid(bool ok) {
    return !Scheduler::leads() || (Block::all(ok) && !board().takes_over);
  }

  /// Relaxed: a header vouches only for local memory that earlier kernels wrote.
  template <int kWords = 0>
  __device__ void announce(const Header<kWords>& header = {}) const {
    jitter(group_);
    if (block_ != 0 || !has_peer()) return;
    Packet* slots = header_slots(detail::workspace(group_, peer()), group_.rank);
#pragma unroll
    for (int word = 0; word < 2 + kWords; ++word) {
      const std::uint64_t data =
          word < 2 ? group_.internal.operation[word] : header.words[word - 2];
      store_packet(slots + word, {data, epoch_});
    }
  }

  /// Waits for the header of this thread's peer, if it has one, and checks the signature. False
  /// after a fault or a recall, so a block must have done nothing yet that it could not do again.
  /// A header with words is acquired, since it may point to what its rank's earlier kernels wrote.
  template <int kWords>
  [[nodiscard]] __device__ bool receive_header(Header<kWords>& header) const {
    if (!has_peer()) return true;
    const Packet* slots = header_slots(detail::workspace(group_), peer());
    Packet packets[2 + kWords];
    bool agreed = true;
    bool all_started = true;
    const auto probe = [&] {
      bool complete = true;
#pragma unroll
      for (int word = 0; word < 2 + kWords; ++word) packets[word] = load_packet(slots + word);
      if (block_ == 0) all_started = scheduler().all_started();
#pragma unroll
      for (const Packet& packet : packets) complete &= is_current(packet);
      // A peer in another protocol may send fewer words, so judge the signature on its own.
      agreed = !is_current(packets[0]) || !is_current(packets[1]) ||
               (packets[0].data == group_.internal.operation[0] &&
                packets[1].data == group_.internal.operation[1]);
      return complete || !agreed ? kNobody : peer();
    };
    const bool arrived = wait<Awaited::header>(probe);
    if (kWords != 0) detail::isa::acquire(&slots->flag);
    if (!all_started) board().takes_over = true;
    if (!agreed) [[unlikely]] {
      report_mismatch(group_, packets[0].data, packets[1].data);
    }
#pragma unroll
    for (int word = 0; word < kWords; ++word) header.words[word] = packets[2 + word].data;
    return arrived && agreed;
  }

  [[nodiscard]] __device__ bool check_signature() const {
    Header<0> header;
    return receive_header(header);
  }

  /// Which of the two sets of slots this call uses.
  [[nodiscard]] __device__ unsigned set() const { return epoch_ % 2; }

  /// The call's number in its group, from 1.
  [[nodiscard]] __device__ std::uint64_t epoch() const { return epoch_; }

  /// What this call's dense packets carry.
  [[nodiscard]] __device__ arch::PacketFlag packet_flag() const {
    return arch::PacketFlag::of(epoch_, group_.internal.packet_mask);
  }

  /// Fails the group, and returns once the program has been told. `Cause` says what the two words
  /// hold.
  __device__ void fail(Cause cause, int rank, std::uint64_t first, std::uint64_t second) const {
    detail::report(group_, cause, rank, {first, second});
  }

  /// All threads call it before a barrier with their peers, if those may not wait for the packets
  /// that this block has sent. None then lands after the next call has cleared its slot.
  __device__ void flush_packets() const {
    if (detail::clears_slots(epoch_ + 1, group_.internal.packet_mask)) [[unlikely]] {
      flush();
    }
  }

  enum class Awaited {
    header,   ///< The leader may recall the other blocks.
    packets,  ///< The leader may not. For the others, a recall ends either wait.
  };

  /// False after a fault or a recall.
  template <Awaited kAwaited = Awaited::packets, class Probe>
  [[nodiscard]] __device__ __forceinline__ bool wait(Probe probe) const {
    int rank = kNobody;
    detail::Patience patience;
    const auto done = [&] {
      rank = probe();
      return rank == kNobody;
    };
    const auto give_up = [&](std::uint64_t waited_ns) {
      patience = after_long_wait(group_, epoch_, kAwaited, rank, waited_ns, patience);
      return patience.is_over();
    };
    // A late rank shows in its header, so the loops that poll for data need not time short waits.
    if constexpr (kAwaited == Awaited::header) {
      return detail::spin_until(done, give_up,
                                [&](bool first) { detail::note_wait(group_, rank, first); });
    } else {
      return detail::spin_until(done, give_up);
    }
  }

  /// Ends the logical block, and returns whether this thread block has another to run. `ok`
  /// tells whether this thread did its part. If any did not, all call `note_progress()`.
  /// A leader that `has_more` to do after its last logical block ends with `close_elsewhere`.
  template <class NoteProgress>
  __device__ __forceinline__ bool close(bool ok, NoteProgress note_progress,
                                        bool has_more = false) {
    ok = Block::all(ok);
    if (ok && !board().takes_over) [[likely]] {
      detail::isa::launch_dependents();
      if (threadIdx.x == 0) scheduler().finish();
      if (peer() == 0 && Scheduler::leads()) count(group_);  // Another warp, so both run at once.
      return false;
    }
    if (!ok) note_progress();
    Block::sync();
    if (threadIdx.x == 0) schedule_next(group_, epoch_, block_, ok, has_more);
    Block::sync();
    block_ = board().block;
    resumes_ = board().remainder == Remainder::some;
    return board().remainder != Remainder::none;
  }

  __device__ __forceinline__ bool close(bool ok) {
    return close(ok, [] {});
  }

  /// Ends a leader's call that is still open, such as one that an earlier kernel began.
  __device__ static void close_elsewhere(const GroupHandle& group) {
    if (threadIdx.x == 0) Scheduler::count_out(group.internal.state->collectives);
  }

  [[nodiscard]] __device__ const GroupHandle& group() const { return group_; }

 private:
  template <int kOperands, int kExtra>
  friend class Negotiation;

  using Remainder = detail::Remainder;
  using Scheduler = detail::Scheduler;

  /// What one thread tells the rest of its thread block.
  struct Board {
    detail::OpenCall call;
    std::uint64_t epoch;           // 0 if the block has nothing to run, or must clear slots first.
    std::uint64_t clearing_epoch;  // Tells those two apart.
    unsigned block;
    Remainder remainder;
    bool takes_over;            // The leader must look at the other logical blocks. It stays set.
    std::uint32_t ended_scope;  // For `Negotiation`: the one value that this block goes by.
  };

  __device__ static Board& board() {
    __shared__ Board shared;
    return shared;
  }

  __device__ static Scheduler scheduler(const GroupHandle& group, std::uint64_t epoch) {
    return {group.internal.state->collectives, group.internal.state->claims, epoch};
  }
  [[nodiscard]] __device__ Scheduler scheduler() const { return scheduler(group_, epoch_); }

  /// For one thread of the leader, after its last logical block.
  __device__ __forceinline__ static void count(const GroupHandle& group) {
    detail::count_call(group, board().call, board().epoch);
  }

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
      if (blocks.is_recalled()) return detail::Patience::over();
    } else if (awaited == Awaited::header) {
      board().takes_over = true;
      if (blocks.is_time_to_recall(group, waited_ns)) {
        blocks.recall();
        blocks.shut();
      }
    }
    constexpr int kStride = detail::kHeaderWords * sizeof(Packet) / sizeof(std::uint64_t);
    const auto* headers = as<std::uint64_t>(detail::workspace(group).headers[epoch % 2]);
    // A block of this rank's is late only if it waits for a peer. Let it report that one first.
    if (awaited == Awaited::packets && rank == group.rank) waited_ns = (waited_ns + 1) / 2;
    patience.is_over(group, rank, waited_ns, {headers, kStride, epoch});
    return patience;
  }

  __device__ __noinline__ static void report_mismatch(const GroupHandle& group, std::uint64_t first,
                                                      std::uint64_t second) {
    detail::report(group, Cause::mismatch, peer(), {first, second});
  }

  /// Ends this thread block, or puts the logical block that it runs after `block` on the board.
  __device__ __noinline__ static void schedule_next(const GroupHandle& group, std::uint64_t epoch,
                                                    unsigned block, bool ok, bool has_more) {
    const Scheduler blocks = scheduler(group, epoch);
    Remainder remainder = Remainder::none;
    if (ok) {
      const bool needless = block == 0 && !blocks.is_recalled() && blocks.all_started();
      if (!needless) blocks.settle_claims(group);
      while (!needless && remainder == Remainder::none && ++block < gridDim.x)
        remainder = blocks.take(group, block);
      if (remainder == Remainder::none && !has_more) blocks.finish();
      if (remainder == Remainder::none && Scheduler::leads()) count(group);
    } else if (!Scheduler::leads() && blocks.is_recalled()) {
      if (!detail::joins_failure(group)) blocks.hand_back();
    } else {
      detail::report(group, Cause::refused, group.rank);  // Or joins the fault that ended a wait.
    }
    board().block = block;
    board().remainder = remainder;
  }

  [[nodiscard]] __device__ bool is_current(Packet packet) const { return packet.flag == epoch_; }

  __device__ __noinline__ static void flush() { fence(); }

  /// Empties the next call's slots, which no peer fills before it has this call's header. Returns
  /// the epoch, or 0 if the block has nothing to run.
  __device__ __noinline__ static std::uint64_t clear_if_due(const GroupHandle& group) {
    const std::uint64_t epoch = board().clearing_epoch;
    if (epoch == 0) return 0;
    const unsigned set = 1 - epoch % 2;
    auto* slots = as<Packet>(detail::workspace(group).packets[set]);
    auto* grid_slots = as<Packet>(group.internal.state->grid_packets[set]);
#pragma unroll 1
    for (unsigned slot = threadIdx.x; slot < detail::kPacketSlots; slot += blockDim.x) {
      store_packet(slots + slot, {});
      if (slot < detail::kGridSlots) store_packet(grid_slots + slot, {});
    }
    fence();
    Block::sync();
    if (threadIdx.x == 0) board().epoch = epoch;  // For `count`.
    return epoch;
  }

  /// Fills in the board. The whole block waits for this, so all that is rare shares one branch.
  __device__ static void open(const GroupHandle& group, std::uint64_t ticket) {
    Scheduler blocks = scheduler(group, 0);
    const std::uint64_t finished = blocks.load_finished();
    const std::uint32_t aborted_rank = detail::load_aborted_rank(group);
    const std::uint32_t ended_scope = group.internal.state->ended_scope;
    board().call = detail::begin_call(group);  // While those loads are on their way.
    board().takes_over = false;
    const bool admitted = blocks.enter(ticket, finished);
    board().epoch = blocks.epoch;
    board().ended_scope = ended_scope;
    const bool clears = detail::clears_slots(blocks.epoch, group.internal.packet_mask);
    if (!admitted || clears || aborted_rank != 0) [[unlikely]] {
      open_slowly(group, ticket, finished, aborted_rank);
    }
  }

  __device__ __noinline__ static void open_slowly(const GroupHandle& group, std::uint64_t ticket,
                                                  std::uint64_t finished,
                                                  std::uint32_t aborted_rank) {
    const Scheduler blocks = scheduler(group, board().epoch);
    const Scheduler::Entry entry = blocks.examine(ticket, finished);
    const bool runs = entry == Scheduler::Entry::admitted && aborted_rank == 0;
    if (runs && !Scheduler::leads()) return;
    board().epoch = 0;
    board().clearing_epoch = runs ? blocks.epoch : 0;
    if (entry == Scheduler::Entry::overlaps) {
      detail::report(group, Cause::overlap, group.rank);
    } else if (!runs && detail::carry_on(group, aborted_rank)) {
      Scheduler::count_out(blocks.launches);
    }
  }

  [[nodiscard]] __device__ Packet* header_slots(detail::Workspace& owner, int sender) const {
    return reinterpret_cast<Packet*>(owner.headers[set()][sender]);
  }

  const GroupHandle& group_;
  std::uint64_t epoch_;
  unsigned block_ = blockIdx.x;
  bool resumes_ = false;
};

/// A whole kernel: calls `work(call)` in all threads, for each logical block that this thread block
/// runs. It returns whether this thread did its part. To return false although every wait has
/// succeeded fails the group.
template <class Work>
__device__ __forceinline__ void run_collective(const GroupHandle& group, Work work) {
  Session call(group);
  if (!call) return;
#pragma unroll 1
  while (call.close(work(call))) {
  }
}

}  // namespace symmem::device
