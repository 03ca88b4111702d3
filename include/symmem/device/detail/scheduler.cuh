// Lets a kernel finish with however few of its blocks can run.
//
// A protocol is written for a grid of logical blocks, and logical block `b` waits only for block 0
// and block `b` of other ranks. Normally each thread block runs the logical block of its own index.
// Block 0, which CUDA starts first, is the leader, and steps in when SMs are short:
//
//     take over  If some blocks have not started when the leader's own work is done, it runs their
//                work too, in order. They find it done, and return.
//     recall     If the leader has waited long for a peer, the other blocks hand their work back
//                and return. Their SMs may be what keeps that peer, or work that it needs, waiting.
//
// So a kernel that waits for a peer comes to hold one block, and once every rank's leader has
// started, room for that one block is enough to finish.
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
  std::uint64_t* claims;  // For each logical block: `kRunning`, or what an epoch left of it.
  std::uint64_t epoch = 0;

  [[nodiscard]] __device__ static bool leads() { return blockIdx.x == 0; }

  /// What a block finds as it starts.
  struct Entry {
    std::uint64_t claim;
    bool overlaps;     // An earlier kernel of the sequence is still running.
    bool turned_away;  // The leader has taken this block's work, or will.
  };

  /// Draws the epoch, and claims this block's own work.
  ///
  /// The blocks of a kernel add weights that sum to `kCallWeight`, so they all compute the same
  /// epoch, in whatever order they start. All four accesses are in flight together.
  [[nodiscard]] __device__ Entry draw() {
    const std::uint64_t ticket = atomicAdd(word(launches.started), weight());
    const std::uint64_t claim = leads() ? kRunning : atomicExch(word(own_claim()), kRunning);
    const std::uint64_t finished = load(launches.finished);
    const std::uint64_t recalled = load(launches.recalled);
    epoch = (ticket + weight() - 1) / kCallWeight + 1;
    return {claim, epoch != finished / kCallWeight + 1, claim == done() || recalled == epoch};
  }

  /// Ends a block that was turned away.
  __device__ void leave(std::uint64_t claim) const {
    store(own_claim(), claim);
    count_out(launches);
  }

  /// Both in one. False if the block must return, which it also must if it `overlaps`.
  [[nodiscard]] __device__ bool enter(bool& overlaps) {
    const Entry entry = draw();
    overlaps = entry.overlaps;
    if (entry.turned_away && !overlaps) leave(entry.claim);
    return !entry.turned_away && !overlaps;
  }

  /// Ends a block that has done all its work.
  __device__ void finish() const {
    count_out(launches);
    if (!leads()) store(own_claim(), done());
  }

  /// Ends a recalled block. Release order publishes where it stopped, to the acquire in `take`.
  __device__ void hand_back() const {
    device::store_flag(&own_claim(), interrupted(), std::memory_order_release);
    count_out(launches);
  }

  /// A kernel is finished once all its blocks have called this. One that fails does not, which
  /// stops the kernels behind it at once.
  __device__ static void count_out(Launches& launches) {
    device::add_to_flag(&launches.finished, weight(), std::memory_order_relaxed);
  }

  [[nodiscard]] __device__ bool all_started() const {
    const auto* low_half = reinterpret_cast<const std::uint32_t*>(&launches.started);
    return device::load_flag(low_half, std::memory_order_relaxed) ==
           static_cast<std::uint32_t>(epoch * kCallWeight);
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

  /// For the leader: claims what is left of a logical block. After a recall, it first waits for a
  /// block that is running it, which either ends or fails the group.
  [[nodiscard]] __device__ Remainder take(const GroupHandle& group, unsigned block) const {
    const bool recalled = is_recalled();
    std::uint64_t claim = kRunning;
    const auto settled = [&] {
      claim = device::load_flag(claims + block, std::memory_order_acquire);
      if (claim == kRunning) return !recalled;
      return atomicCAS(word(claims[block]), claim, done()) == claim;
    };
    if (!spin_until(settled, [&](std::uint64_t) { return joins_failure(group); })) {
      return Remainder::none;
    }
    if (claim == kRunning || claim == done()) return Remainder::none;
    return claim == interrupted() ? Remainder::some : Remainder::all;
  }

 private:
  static constexpr std::uint64_t kRunning = ~std::uint64_t{0};

  [[nodiscard]] __device__ std::uint64_t done() const { return 2 * epoch; }
  [[nodiscard]] __device__ std::uint64_t interrupted() const { return 2 * epoch + 1; }
  [[nodiscard]] __device__ std::uint64_t& own_claim() const { return claims[blockIdx.x]; }

  __device__ static std::uint64_t weight() { return leads() ? kCallWeight - (gridDim.x - 1) : 1; }

  __device__ static unsigned long long* word(std::uint64_t& counter) {
    return reinterpret_cast<unsigned long long*>(&counter);
  }
  __device__ static std::uint64_t load(const std::uint64_t& counter) {
    return device::load_flag(&counter, std::memory_order_relaxed);
  }
  __device__ static void store(std::uint64_t& counter, std::uint64_t value) {
    device::store_flag(&counter, value, std::memory_order_relaxed);
  }
};

}  // namespace symmem::detail
