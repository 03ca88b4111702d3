// Lets a kernel finish with however few of its blocks can run.
//
// A protocol is written for a grid of logical blocks, and logical block `b` waits only for block 0
// and block `b` of other ranks. Normally each thread block runs the logical block of its own index.
// Block 0, which CUDA starts first, is the leader, and steps in when SMs are short:
//
//     take over  If some blocks have not started when the leader's own work is done, it shuts them
//                out and runs their work too, in order.
//     recall     If the leader has waited long for a peer, the other blocks hand their work back
//                and return. Their SMs may be what keeps that peer, or work that it needs, waiting.
//
// So a kernel that waits for a peer comes to hold one block, and once every rank's leader has
// started, room for that one block is enough to finish.
//
// A block starts with one atomic, whose result gives the epoch and says whether it is shut out.
// Under dependent launch that may come before the kernel ahead has ended, since every block of an
// earlier kernel has drawn before it lets the next start.
#pragma once

#include <cstdint>

#include <symmem/device/wait.cuh>

#include <symmem/device/detail/workspace.hpp>

namespace symmem::detail {

/// What is left of a logical block's work.
enum class Remainder : unsigned { none, all, some };

/// One kernel's view of its `Launches`. One thread of a block calls each member.
struct Scheduler {
  Launches& launches;
  std::uint64_t* claims;  // For each logical block: how far its own block has got.
  std::uint64_t epoch = 0;

  [[nodiscard]] __device__ static bool leads() { return blockIdx.x == 0; }

  /// Counts this block in, and gives its ticket. Only this may come before `await_stream`.
  [[nodiscard]] __device__ std::uint64_t draw() const {
    // `threadIdx.y` is 0. ptxas would share an atomic on a uniform address among the warp, with
    // shuffles that wait for it before any later load is issued.
    return atomicAdd(atomic_word(launches.started) + threadIdx.y, weight());
  }

  [[nodiscard]] __device__ std::uint64_t load_finished() const { return load(launches.finished); }

  /// Sets the epoch, and claims this block's own work. If it returns false, `examine` must follow.
  ///
  /// The blocks of a kernel add weights that sum to `kCallWeight`, so they all compute the same
  /// epoch, in whatever order they start.
  [[nodiscard]] __device__ bool enter(std::uint64_t ticket, std::uint64_t finished) {
    const std::uint64_t drawn = ticket + (weight() - kBlockWeight);
    epoch = drawn / kCallWeight + 1;
    const bool is_open = (ticket & kShut) == 0;
    if (is_open && !leads()) store(claims[blockIdx.x], running());
    return is_open && (drawn ^ finished) < kCallWeight;  // Both lie in the same call.
  }

  enum class Entry {
    admitted,
    shut_out,  ///< The leader runs this block's work. The block must `count_out` and return.
    overlaps,  ///< An earlier kernel of the sequence is still running, or has failed.
  };

  /// What `enter` has found. It may be asked once.
  [[nodiscard]] __device__ Entry examine(std::uint64_t ticket, std::uint64_t finished) const {
    const bool is_shut = (ticket & kShut) != 0;
    if (is_shut && ticket + weight() == all_drawn() + kShut) reopen();
    const bool shut_by_another_kernel = ticket % kCallWeight == kShut;
    if (shut_by_another_kernel || epoch != finished / kCallWeight + 1) return Entry::overlaps;
    return is_shut ? Entry::shut_out : Entry::admitted;
  }

  /// Ends a block that has done all its work.
  __device__ void finish() const {
    count_out(launches);
    if (!leads()) store(claims[blockIdx.x], done());
  }

  /// Ends a recalled block. Release order publishes where it stopped, to the acquire in `take`.
  __device__ void hand_back() const {
    device::store_flag(&claims[blockIdx.x], interrupted(), std::memory_order_release);
    count_out(launches);
  }

  /// A kernel is finished once all its blocks have called this. One that fails does not, which
  /// stops the kernels behind it at once.
  __device__ static void count_out(Launches& launches) {
    device::add_to_flag(&launches.finished, weight(), std::memory_order_relaxed);
  }

  [[nodiscard]] __device__ bool all_started() const {
    const auto* low_half = reinterpret_cast<const std::uint32_t*>(&launches.started);
    return device::has_reached(device::load_flag(low_half, std::memory_order_relaxed),
                               static_cast<std::uint32_t>(all_drawn()));
  }

  /// Whether a leader that has waited so long for a peer should recall the other blocks. Working
  /// alone is slow, so `GroupHandle::Internal::recall_us` grows with the message.
  [[nodiscard]] __device__ bool is_time_to_recall(const GroupHandle& group,
                                                  std::uint64_t waited_ns) const {
    // With no sign that SMs are short, it also sits out the time slices of a shared GPU.
    constexpr std::uint64_t kUnhurriedNs = 20'000'000;
    return gridDim.x > 1 && waited_ns / 1000 >= group.internal.recall_us &&
           (waited_ns >= kUnhurriedNs || !all_started());
  }

  /// For the leader, which must then `take` every other logical block.
  __device__ void recall() const { store(launches.recalled, epoch); }
  [[nodiscard]] __device__ bool is_recalled() const { return load(launches.recalled) == epoch; }

  /// For the leader: turns away the blocks that have yet to start. Its own claim, which it needs
  /// for nothing else, keeps the count at which that happened.
  __device__ void shut() const {
    std::uint64_t drawn = load(launches.started);
#pragma unroll 1
    while (drawn < all_drawn() && (drawn & kShut) == 0) {
      const std::uint64_t found = atomicCAS(atomic_word(launches.started), drawn, drawn | kShut);
      if (found == drawn) {
        store(claims[0], drawn);
        return;
      }
      drawn = found;
    }
  }

  /// For the leader: shuts, and waits for the claims of the blocks that started in time, which
  /// follow their draws at once.
  __device__ void settle_claims(const GroupHandle& group) const {
    shut();
    const std::uint64_t missing = all_drawn() - load(claims[0]);
    const std::uint64_t late = missing < kCallWeight ? missing / kBlockWeight : 0;
    await(group, [&] {
      unsigned unclaimed = 0;
#pragma unroll 1
      for (unsigned block = 1; block < gridDim.x; ++block)
        unclaimed += load(claims[block]) < running() ? 1 : 0;
      return unclaimed <= late;
    });
  }

  /// After `settle_claims`: what is left of a logical block, which it asks once. After a
  /// recall, it first waits for a block that is running it, which either ends or fails the group.
  [[nodiscard]] __device__ Remainder take(const GroupHandle& group, unsigned block) const {
    const bool recalled = is_recalled();
    std::uint64_t state = 0;
    await(group, [&] {
      state = device::load_flag(&claims[block], std::memory_order_acquire);
      return state != running() || !recalled;
    });
    if (state < running()) return Remainder::all;
    return state == interrupted() ? Remainder::some : Remainder::none;
  }

 private:
  /// Weights are even, which leaves the lowest bit of `started` for the leader to set.
  static constexpr std::uint64_t kShut = 1;
  static constexpr std::uint64_t kBlockWeight = 2;
  static_assert(2 * kBlockWeight * kMaxBlocks <= kCallWeight, "two leaders never share an epoch");

  __device__ static std::uint64_t weight() {
    return leads() ? kCallWeight - kBlockWeight * (gridDim.x - 1) : kBlockWeight;
  }
  [[nodiscard]] __device__ std::uint64_t all_drawn() const { return epoch * kCallWeight; }

  // A claim that is less than these is an earlier kernel's.
  [[nodiscard]] __device__ std::uint64_t running() const { return 4 * epoch; }
  [[nodiscard]] __device__ std::uint64_t interrupted() const { return 4 * epoch + 1; }
  [[nodiscard]] __device__ std::uint64_t done() const { return 4 * epoch + 2; }

  /// For the last block that is turned away. The fence puts this before the next kernel's draws.
  __device__ void reopen() const {
    atomicAnd(atomic_word(launches.started), ~kShut);
    __threadfence();
  }

  template <class Condition>
  __device__ static void await(const GroupHandle& group, Condition condition) {
    spin_until(condition, [&](std::uint64_t) { return joins_failure(group); });
  }

  __device__ static std::uint64_t load(const std::uint64_t& counter) {
    return device::load_flag(&counter, std::memory_order_relaxed);
  }
  __device__ static void store(std::uint64_t& counter, std::uint64_t value) {
    device::store_flag(&counter, value, std::memory_order_relaxed);
  }
};

}  // namespace symmem::detail
