// How a block serves its stripe of a batch. Each lane has a thread. In a round those threads look
// for steps that they can take, all the warps of their team make the copies, and the lanes signal
// their peers.
//
// A team waits for any of its lanes, never for one, so a batch cannot deadlock. For the same reason
// a leader that takes over (`scheduler.cuh`) serves all its stripes at once.
//
// Every lane counts the kernel in a `Scheduler` of its own, which finds kernels that overlap in it.
// The claims of the first lane's, in thread 0, decide which block serves which stripe.
#pragma once

#include <cstdint>

#include <symmem/device/abort.cuh>
#include <symmem/device/detail/fault.cuh>
#include <symmem/device/detail/scheduler.cuh>
#include <symmem/device/jitter.cuh>
#include <symmem/device/scope.cuh>

#include "collectives/send_recv/gpu/batch.hpp"
#include "collectives/send_recv/gpu/copies.cuh"
#include "collectives/send_recv/gpu/lane.cuh"
#include "collectives/send_recv/gpu/posting.cuh"
#include "collectives/send_recv/gpu/team.cuh"

namespace symmem::gpu::messages {

using detail::Remainder;
using detail::Scheduler;

__device__ inline bool any(bool value) { return !device::Block::all(!value); }

/// Set once one of the leader's teams has waited too long, so that the other stops waiting too.
__device__ inline unsigned& is_recalling() {
  __shared__ unsigned flag;
  return flag;
}

/// The first lane's thread fills it in, as the block enters.
__device__ inline detail::OpenCall& open_call() {
  __shared__ detail::OpenCall call;
  return call;
}

/// For all threads of a block that has done its work. The leader's last one counts the call.
__device__ __forceinline__ void count_transfer(const GroupHandle& group) {
  if (Scheduler::leads() && threadIdx.x == blockDim.x - 1) detail::count_call(group, open_call());
}

/// Lanes go to different warps while there are enough, so that their polls run side by side.
template <int kCapacity>
__device__ __forceinline__ Lane lane_of_thread(const Batch<kCapacity>& batch, const Team& team) {
  const unsigned first = team.is_second() ? batch.send_lanes : 0;
  const unsigned end = team.is_whole() || team.is_second() ? batch.lanes : batch.send_lanes;
  const unsigned index = first + threadIdx.x % device::Warp::kSize * team.warps() + team.warp();
  const bool exists = index < end;
  return {batch, batch.envelopes, exists ? batch.starts[index] : 0U,
          exists ? batch.starts[index + 1] : 0U};
}

inline __device__ __noinline__ void stay_out(const GroupHandle& group, bool has_lane, int peer,
                                             Scheduler scheduler, std::uint64_t ticket,
                                             std::uint64_t finished) {
  const bool overlaps =
      has_lane && scheduler.examine(ticket, finished) == Scheduler::Entry::overlaps;
  if (overlaps) detail::report(group, detail::Cause::overlap, peer);
  if (any(overlaps) || !device::nobody_gave_up(group)) return;
  if (has_lane) Scheduler::count_out(scheduler.launches);
}

/// All threads call it. False if the block must return: its lanes are in use, a rank has given up,
/// or the leader has taken its stripe.
[[nodiscard]] __device__ __forceinline__ bool enter(const GroupHandle& group, bool has_lane,
                                                    int peer, Scheduler& scheduler) {
  bool admitted = true;
  std::uint64_t finished = 0;
  std::uint64_t ticket = 0;
  if (threadIdx.x == 0) is_recalling() = 0;
  if (has_lane) {
    const std::uint32_t aborted_rank = detail::load_aborted_rank(group);
    finished = scheduler.load_finished();
    ticket = scheduler.draw();
    if (threadIdx.x == 0) open_call() = detail::begin_call(group);  // While those are on their way.
    admitted = scheduler.enter(ticket, finished) && aborted_rank == 0;
  }
  if (device::Block::all(admitted)) [[likely]] {
    return true;
  }
  stay_out(group, has_lane, peer, scheduler, ticket, finished);
  return false;
}

enum class Outcome { done, interrupted, failed };

/// Runs rounds until the team's lanes are done, or its first thread's `interrupt(nanoseconds
/// waited)` ends a long wait. The block's first thread calls `idle()` while it has nothing to poll.
template <class Idle, class Interrupt>
__device__ __forceinline__ Outcome run_rounds(const Transfer& transfer, const Team& team,
                                              Lane& lane, Idle idle, Interrupt interrupt) {
  __shared__ Copy all_copies[2 * kMaxGpuRanks];
  __shared__ unsigned copy_counts[2];
  Copy* copies = all_copies + (team.is_second() ? kMaxGpuRanks : 0);
  unsigned& copy_count = copy_counts[team.is_second() ? 1 : 0];
  for (;;) {
    if (team.is_first_thread()) copy_count = 0;
    if (!team.any(lane.is_active())) return Outcome::done;

    const Copy* own = nullptr;
    const auto poll = [&] {
      if (threadIdx.x == 0 && !lane.is_active()) idle();
      Copy copy{};
      const bool moved = lane.try_step(copy);
      if (copy.kind != Copy::none) own = &(copies[atomicAdd(&copy_count, 1)] = copy);
      return team.any(moved);
    };
    Outcome outcome = Outcome::failed;
    PostedPatience patience;
    const auto give_up = [&](std::uint64_t waited_ns) {
      if (team.any(lane.gives_up(patience, waited_ns))) return true;
      if (!team.any(team.is_first_thread() && interrupt(waited_ns))) return false;
      outcome = Outcome::interrupted;
      return true;
    };
    const auto note = [&](bool first) {
      if (lane.is_active()) note_wait(transfer, lane.peer(), first);
    };
    if (!detail::spin_until(poll, give_up, note)) return outcome;

    device::jitter(transfer.group);
    const bool ok = make_copies(transfer.group, team, copies, copy_count);
    if (team.any(!ok || lane.has_failed())) return Outcome::failed;
    if (own != nullptr) lane.end_step(*own);
  }
}

struct Leftovers {
  Stripes stripes;
  Stripes begun;
};

/// For the leader: claims what is left of the other blocks' stripes. Synchronises the block.
inline __device__ __noinline__ Leftovers take_leftovers(const GroupHandle& group,
                                                        Scheduler scheduler) {
  __shared__ Leftovers left;
  if (threadIdx.x == 0) {
    left = {};
    scheduler.settle_claims(group);
    for (unsigned stripe = 1; stripe < gridDim.x; ++stripe) {
      const Remainder remainder = scheduler.take(group, stripe);
      if (remainder != Remainder::none) left.stripes |= Stripes{1} << stripe;
      if (remainder == Remainder::some) left.begun |= Stripes{1} << stripe;
    }
  }
  device::Block::sync();
  return left;
}

/// All that a block does once it has entered.
__device__ __forceinline__ void serve(const Transfer& transfer, const Team& team, Lane& lane,
                                      const Scheduler& scheduler) {
  const GroupHandle& group = transfer.group;
  bool alone = gridDim.x == 1;
  bool may_take_over = Scheduler::leads() && !alone;  // Only thread 0's counts.
  const auto look_for_late_blocks = [&] {
    may_take_over = may_take_over && !scheduler.all_started();
    return may_take_over;
  };
  const auto interrupt = [&](std::uint64_t waited_ns) {
    if (!Scheduler::leads()) return scheduler.is_recalled();
    if (alone) return false;
    if (scheduler.is_time_to_recall(group, waited_ns)) atomicExch(&is_recalling(), 1);
    return atomicOr(&is_recalling(), 0) != 0;
  };

#pragma unroll 1
  for (;; alone = true, may_take_over = false) {
    const Outcome outcome = run_rounds(transfer, team, lane, look_for_late_blocks, interrupt);
    const bool misses_blocks = threadIdx.x == 0 && look_for_late_blocks();
    // Every message has a step in stripe 0, so the peers of blocks that still wait are under way.
    if (!any(outcome != Outcome::done || misses_blocks)) break;
    if (any(outcome == Outcome::failed)) return;
    if (!Scheduler::leads()) {
      if (lane.exists()) lane.suspend();
      device::Block::sync();
      if (lane.exists()) scheduler.hand_back();
      return;
    }
    if (any(outcome == Outcome::interrupted) && lane.exists()) scheduler.recall();
    const auto [stripes, begun] = take_leftovers(group, scheduler);
    lane.take_over(stripes, begun);
  }
  if (lane.exists()) scheduler.finish();
  count_transfer(group);
}

}  // namespace symmem::gpu::messages
