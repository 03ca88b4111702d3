// The pipeline that carries ordinary memory through staging. Step `s` of a block is:
//
//     wait     for the ranks' step s - 1
//     push     round s      to peers' inboxes
//     process  round s - 1  from this rank's inboxes, to its outbox
//     arrive
//     pull     round s - 2  from peers' outboxes, while the arrival is on its way
//
// A pipeline without a push or a pull is a step shorter. Inboxes take turns in two sets: the wait
// before a push covers the processing of the round two before. Outboxes need three, since an
// arrival does not cover the pull that follows it.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>

#include <symmem/device/copy.cuh>
#include <symmem/device/negotiation.cuh>
#include <symmem/device/session_barrier.cuh>
#include <symmem/device/tiling.hpp>

namespace symmem::device {

/// The 16-byte loads that a thread of a bulk kernel keeps in flight.
inline constexpr int kBulkLoads = arch::kBulkLoads;

/// A rank's `kStagingBytes`, which are free once this block has every rank's header.
__device__ inline std::byte* staging(const GroupHandle& group, int rank) {
  std::byte* row = group.internal.staging;
  return row != nullptr ? row + rank * kStagingBytes : detail::workspace(group, rank).staging;
}
__device__ inline std::byte* staging(const GroupHandle& group) {
  return group.internal.staging != nullptr ? staging(group, group.rank)
                                           : detail::workspace(group).staging;
}

/// The same on all ranks.
struct Pipeline {
  unsigned rounds;
  bool pushes;
  bool pulls;
};

/// Calls each stage with its rounds, in all threads. False if a wait is. After a pull, the caller
/// must still release the staging.
template <std::derived_from<SessionBarrier> AnyBarrier, class Push, class Process, class Pull>
[[nodiscard]] __device__ __forceinline__ bool run_pipeline(AnyBarrier& barrier, Pipeline pipeline,
                                                           Push push, Process process, Pull pull) {
  const unsigned process_lag = pipeline.pushes ? 1 : 0;
  const unsigned pull_lag = process_lag + (pipeline.pulls ? 1 : 0);
  const unsigned steps = pipeline.rounds + pull_lag;
  const auto exists = [&](unsigned round) { return round < pipeline.rounds; };  // Nor does -1.
#pragma unroll 1
  for (unsigned step = 0; step < steps; ++step) {
    if (pull_lag != 0 && step != 0 && !barrier.wait(std::memory_order_acquire)) return false;
    if (pipeline.pushes && exists(step)) push(step);
    if (exists(step - process_lag)) process(step - process_lag);
    if (pull_lag != 0 && step + 1 != steps) barrier.arrive(std::memory_order_release);
    if (pipeline.pulls && exists(step - pull_lag)) pull(step - pull_lag);
  }
  return true;
}

/// A whole logical block of a collective that reads every rank's `input`, wherever that lies.
/// Calls `work(inputs, tile)` in all threads for each of the block's tiles of `bytes`: `inputs[r]`
/// is where rank `r`'s `tile.bytes` from `tile.offset` on can be read, as `T`. It is aligned to 16
/// bytes if `unit` is. The block is synchronised between two tiles.
///
/// Tiles are multiples of `unit`. One that staging has no room for fails the group; 15 KiB always
/// fits.
template <class T, class Work>
[[nodiscard]] __device__ bool for_each_tile(const Session& session, const Input& input,
                                            std::size_t bytes, Work work,
                                            unsigned unit = arch::kLineBytes) {
  __shared__ std::byte* sources[kMaxGpuRanks];
  const GroupHandle& group = session.group();
  constexpr Tiling::Slots kSlots{.inboxes = 0, .outbox = true};
  if (const unsigned room = Tiling::largest_tile(gridDim.x, kSlots); unit == 0 || unit > room) {
    session.fail(Cause::bad_tile_unit, group.rank, unit, room);
    return false;
  }
  SessionBarrier barrier(session);
  Negotiation<1> negotiation(session, {input});
  const Tiling tiling(bytes, gridDim.x, kSlots, widest_tile(group.size), unit);
  if (!negotiation.receive()) return false;

  const PeerOperand theirs = negotiation.theirs(0);
  const bool staged =
      !session.holds_for_all_ranks(theirs.data != nullptr && theirs.phase % sizeof(Vector) == 0);
  if (session.has_peer())
    sources[Session::peer()] = staged ? staging(group, Session::peer()) : theirs.data;
  Block::sync();

  const auto visit = [&](unsigned round) {
    const Range tile = tiling.tile(bytes, session.block(), round);
    const std::size_t offset = staged ? tiling.outbox(session.block(), round) : tile.offset;
    if (tile.bytes != 0) work(Places(Shifted<const T>{sources, offset}, group.size), tile);
  };
  if (!staged) {
#pragma unroll 1
    for (unsigned round = 0; round < tiling.rounds(); ++round) {
      if (round != 0) Block::sync();
      visit(round);
    }
    return barrier.release_operands();
  }
  const auto stage = [&](unsigned round) {
    const Range tile = tiling.tile(bytes, session.block(), round);
    fan_out<kBulkLoads / 2>(Warps::of_block(),
                            only(staging(group) + tiling.outbox(session.block(), round)),
                            Address::streaming(input.data + tile.offset), tile.bytes);
  };
  const Pipeline pipeline{.rounds = tiling.rounds(), .pushes = false, .pulls = true};
  return run_pipeline(
             barrier, pipeline, [](unsigned) {}, stage, visit) &&
         barrier.release_staging();
}

}  // namespace symmem::device
