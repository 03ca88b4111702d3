// Counts calls, and the time waited for each rank. Not public.
//
// One thread counts a call as it ends, with three additions that it does not wait for. A wait is
// timed only once it has polled for some microseconds, and from then on each time that it looks up
// from its polls, so the loop has nothing to do when it ends. Threads that wait for the same rank
// share a high-water mark, and each counts only the time past that.
#pragma once

#include <cstdint>

#include <symmem/arithmetic.hpp>
#include <symmem/device/detail/fault.cuh>
#include <symmem/device/detail/state.hpp>
#include <symmem/handle.hpp>

namespace symmem::detail {

inline __device__ __noinline__ void send_event(const GroupHandle& group, std::uint64_t begin,
                                               std::uint64_t end, std::uint64_t number,
                                               int awaited) {
  const GroupHandle::Internal& call = group.internal;
  Recording& recording = call.state->recording;
  EventSlot slot{atomicAdd(atomic_word(recording.events), 1) + 1, 0, {}};
  const Event event{
      {call.operation[0], call.operation[1]}, begin, end, call.bytes, number, call.row, awaited};
  memcpy(slot.words, &event, sizeof(event));
  EventSlot& to = recording.slots[slot.sequence % kEventSlots];
#pragma unroll
  for (int word = 0; word < EventSlot::kWords; word += 2) {
    isa::store_relaxed(to.words + word, slot.words[word], slot.words[word + 1]);
  }
  isa::store_relaxed(&to, slot.sequence, slot.sum());
}

/// Sends the host an event for each rank that has been waited for since the last call, and then the
/// call's own.
inline __device__ __noinline__ void trace_call(const GroupHandle& group, std::uint64_t began,
                                               std::uint64_t number) {
#pragma unroll 1
  for (int rank = 0; rank < group.size; ++rank) {
    Recording& recording = group.internal.state->recording;
    const std::uint64_t total = isa::load_relaxed(&recording.totals.waited_ns[rank]);
    if (total == isa::load_relaxed(&recording.traced_ns[rank])) continue;
    const std::uint64_t traced = atomicMax(atomic_word(recording.traced_ns[rank]), total);
    const std::uint64_t until = isa::load_relaxed(&recording.waited_until[rank]);
    if (total > traced) send_event(group, until - (total - traced), until, number, rank);
  }
  send_event(group, began, isa::global_nanoseconds(), number, -1);
}

/// All that counting a call takes. A kernel makes it while it waits for its first loads, so that
/// its last instructions miss no cache.
struct alignas(16) OpenCall {
  std::uint64_t began;  // By the GPU's timer.
  Tally* tally;
  std::uint64_t bytes;
  std::uint32_t traces;
};

__device__ __forceinline__ OpenCall begin_call(const GroupHandle& group) {
  const GroupHandle::Internal& call = group.internal;
  return {isa::global_nanoseconds(), &call.state->recording.totals.rows[call.row], call.bytes,
          call.traces ? 1U : 0U};
}

/// For one thread of the kernel that ends a call. `number` is that of a collective.
__device__ __forceinline__ void count_call(const GroupHandle& group, OpenCall call,
                                           const std::uint64_t& number = 0) {
  // `threadIdx.y` is 0. ptxas would share additions at a uniform address among the warp, which
  // doubles the instructions.
  Tally& tally = call.tally[threadIdx.y];
  isa::add_relaxed(&tally.calls, 1);
  isa::add_relaxed(&tally.bytes, call.bytes);
  isa::add_relaxed(&tally.nanoseconds, isa::global_nanoseconds() - call.began);
  if (call.traces != 0) [[unlikely]] {
    trace_call(group, call.began, number);
  }
}

/// Counts the time from `since` until now as waited for `rank`, but for what is counted already.
inline __device__ __noinline__ void count_wait(const GroupHandle& group, int rank,
                                               std::uint64_t since) {
  constexpr int kCopyShift = 18;  // The host's copy is written as the total passes 2^18 ns.
  if (rank == group.rank) return;
  Recording& recording = group.internal.state->recording;
  const std::uint64_t now = isa::global_nanoseconds();
  const std::uint64_t before = isa::load_relaxed(&recording.totals.waited_ns[rank]);
  since = larger<std::uint64_t>(since, atomicMax(atomic_word(recording.waited_until[rank]), now));
  if (since >= now) return;
  isa::add_relaxed(&recording.totals.waited_ns[rank], now - since);
  if (const std::uint64_t after = before + (now - since); (before ^ after) >> kCopyShift != 0) {
    isa::store_relaxed(&group.internal.status->waits.waited_ns[rank], after);
  }
}

/// The `note` of a spin loop that waits for one rank throughout: the first sets the mark, and the
/// others count from it. Only a kernel's first block takes part, or a large grid would queue there.
__device__ __forceinline__ void note_wait(const GroupHandle& group, int rank, bool first) {
  if (blockIdx.x == 0) count_wait(group, rank, first ? UINT64_MAX : 0);
}

/// Tells the host which call is waiting, and for how long.
__device__ inline void show_wait(const GroupHandle& group, std::uint64_t waited_ns,
                                 std::uint64_t now) {
  WaitStatus& status = group.internal.status->waits;
  isa::store_relaxed(status.operation, group.internal.operation[0], group.internal.operation[1]);
  isa::store_relaxed(&status.number, running_collective(group));
  isa::store_relaxed(&status.row, std::uint64_t{group.internal.row});
  isa::store_relaxed(&status.length_ns, waited_ns);
  isa::store_relaxed(&status.shown_at, now);
}

struct Blame {
  int rank;
  std::uint64_t since;
};

/// A rank that has arrived may only be waiting too. So one that has not takes the blame, and the
/// awaited rank answers only for the time since all have been there.
__device__ inline Blame find_blame(const GroupHandle& group, Blame awaited, Attendance attendance) {
  if (attendance.counters == nullptr || attendance.lacks(awaited.rank)) return awaited;
  const std::uint64_t* waited_until = group.internal.state->recording.waited_until;
#pragma unroll 1
  for (int rank = 0; rank < group.size; ++rank) {
    if (rank != group.rank && attendance.lacks(rank)) return {rank, awaited.since};
  }
#pragma unroll 1
  for (int rank = 0; rank < group.size; ++rank) {
    awaited.since = larger(awaited.since, isa::load_relaxed(waited_until + rank));
  }
  return awaited;
}

/// For each turn of a wait's slow path, in any thread. Its one call comes last: what is live across
/// a call here takes registers from every kernel that waits.
__device__ __forceinline__ void note_long_wait(const GroupHandle& group, int awaited,
                                               std::uint64_t waited_ns, Attendance attendance) {
  constexpr std::uint64_t kPeriodNs = 100'000;  // Of all that wait for one rank, few get past this.
  std::uint64_t* shown_at = &group.internal.state->recording.shown_at[awaited];
  const std::uint64_t now = isa::global_nanoseconds();
  if (now - isa::load_relaxed(shown_at) < kPeriodNs) return;
  isa::store_relaxed(shown_at, now);
  show_wait(group, waited_ns, now);
  const auto [rank, since] = find_blame(group, {awaited, now - waited_ns}, attendance);
  count_wait(group, rank, since);
}

}  // namespace symmem::detail
