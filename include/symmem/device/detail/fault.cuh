// The slow path of every wait: deciding to give up, and telling the host why. Not public.
#pragma once

#include <cstdint>

#include <symmem/device/detail/host_link.cuh>
#include <symmem/device/detail/spin.cuh>
#include <symmem/device/detail/state.hpp>
#include <symmem/device/flag.cuh>
#include <symmem/handle.hpp>

namespace symmem::detail {

/// Tells who else is late: rank `p` has arrived if `counters[p * stride]` has reached `wanted`.
struct Attendance {
  const std::uint64_t* counters = nullptr;
  int stride = 1;  // With more than 1, a `Packet` begins there, whose flag counts.
  std::uint64_t wanted = 0;

  [[nodiscard]] __device__ bool lacks(int rank) const {
    if (counters == nullptr) return false;
    const std::uint64_t* counter = counters + rank * stride;
    const std::uint64_t first = isa::load_relaxed(counter);
    return !device::has_reached(stride == 1 ? first : first ^ isa::load_relaxed(counter + 1),
                                wanted);
  }
};

struct Evidence {
  std::uint64_t first = 0;
  std::uint64_t second = 0;
};

/// The number in its group of the collective that is running, or else of the next.
__device__ inline std::uint64_t running_collective(const GroupHandle& group) {
  return isa::load_relaxed(&group.internal.state->collectives.finished) / kCallWeight + 1;
}

__device__ inline void tell_host(const GroupHandle& group, Cause cause, int peer, Evidence evidence,
                                 Attendance attendance) {
  FaultRecord& record = group.internal.status->record;
  record.cause = cause;
  record.peer = peer;
  record.operation[0] = group.internal.operation[0];
  record.operation[1] = group.internal.operation[1];
  // The kernel behind a running call may have drawn its epoch already.
  const Launches& calls = group.internal.state->collectives;
  record.call = cause == Cause::overlap ? (isa::load_relaxed(&calls.started) - 1) / kCallWeight + 1
                                        : running_collective(group);
  record.timeout_ns = group.timeout_ns;
  record.evidence[0] = evidence.first;
  record.evidence[1] = evidence.second;
#pragma unroll 1
  for (int rank = 0; rank < group.size; ++rank) {
    record.absent[rank] = rank != group.rank && attendance.lacks(rank);
  }
  isa::store_release(&group.internal.status->recorded, 1U);  // Pairs with the host's poll.
}

/// Fails the group, and returns once the program has been told. Only this rank's first call is
/// recorded. That may be on another stream, so no call goes on before the host and the peers can
/// know.
inline __device__ __noinline__ void report(const GroupHandle& group, Cause cause, int peer,
                                           Evidence evidence = {}, Attendance attendance = {}) {
  constexpr std::uint32_t kTelling = 1;
  constexpr std::uint32_t kTold = 2;
  constexpr std::uint64_t kPatienceNs = 1'000'000'000;
  std::uint32_t* failed = &group.internal.state->failed;
  if (atomicCAS(failed, 0, kTelling) == 0) {
    tell_host(group, cause, peer, evidence, attendance);
    // From here on this rank may reuse its memory, so peers that are late must not trust it.
#pragma unroll 1
    for (int rank = 0; rank < group.size; ++rank) {
      AbortNotice* notices = group.internal.peers[rank]->aborts;
#pragma unroll 1
      for (unsigned notice = 0; notice <= group.internal.last_abort_notice; ++notice)
        isa::store_relaxed(&notices[notice].aborted_rank, group.rank + 1);
    }
    isa::store_release(failed, kTold);
  }
  spin_until([&] { return isa::load_acquire(failed) == kTold; },
             [](std::uint64_t waited_ns) { return waited_ns > kPatienceNs; });
  hold(group.internal.status->host, 1);  // A group fails once.
}

/// Whether a kernel of this rank has failed the group. If so, the caller has failed with it.
__device__ inline bool joins_failure(const GroupHandle& group) {
  if (isa::load_relaxed(&group.internal.state->failed) == 0) return false;
  report(group, Cause::group_failed, group.rank);
  return true;
}

struct Diagnosis {
  Cause cause;
  int peer;
};

/// Why a wait for `peer` should end, if it should.
__device__ inline Diagnosis diagnose(const GroupHandle& group, int peer, bool late,
                                     Attendance attendance) {
  const GroupStatus& status = *group.internal.status;
  if (isa::load_relaxed(&group.internal.state->failed) != 0 ||
      isa::load_relaxed(&status.failed) != 0) {
    return {Cause::group_failed, peer};
  }
#pragma unroll 1
  for (int rank = 0; rank < group.size; ++rank) {
    // Pairs with the host's release: later polls see all that the rank ever stored.
    if ((rank == peer || attendance.lacks(rank)) && isa::load_acquire(&status.gone[rank]) != 0) {
      return {Cause::peer_lost, rank};
    }
  }
  return {late ? Cause::timeout : Cause::none, peer};
}

/// Fails the group unless `peer` and `channel` are in range.
__device__ inline bool check_range(const GroupHandle& group, int peer, int channel) {
  if (peer >= 0 && peer < group.size && channel >= 0 && channel < kMaxChannels) return true;
  report(group, Cause::bad_argument, group.rank,
         {static_cast<std::uint64_t>(peer), static_cast<std::uint64_t>(channel)});
  return false;
}

}  // namespace symmem::detail
