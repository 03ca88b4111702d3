// Any `plan::Reduction`, at any size.
//
// On symmetric memory each owner folds its slice straight from the sources' inputs into the
// destinations' outputs, and one barrier ends the call. An operand that is not symmetric on all
// ranks goes through the pipeline of <symmem/device/staging.cuh> instead:
//
//     push     a staged input: each source scatters its tile of every slice to the owner
//     process  the owner folds its tile
//     pull     a staged output: each destination gathers the owners' results
//
// A fold needs its sources aligned alike, and its destinations too. If all ranks' operands are, the
// staging holds tiles at that alignment. Otherwise it is aligned to 16 bytes, and a rank whose own
// operand is not passes its own slice through staging like the others.
//
// So what a rank meets depends only on its own operands, and each picks its `Alignment` for itself.
// The kernel for `Alignment::vectors` also takes only one row.
#pragma once

#include <symmem/device/reduce.cuh>
#include <symmem/device/ring.hpp>
#include <symmem/device/staging.cuh>

#include "collectives/reduction/gpu/tile.cuh"
#include "plan/reduction.hpp"

namespace symmem::reduction::bulk {

using namespace device;

/// `kMost` counts the sources, which are every rank but in a broadcast.
template <class Reduction, int kMost>
struct Parameters {
  GroupHandle group;
  Operand input;
  Operand output;
  plan::Reduction plan;
  std::size_t pitch;
  Tiling tiling;
  Reduction reduction;
  Range slices[kMost == 1 ? kMaxGpuRanks : kMost];  // By the steps to their owner.
};

/// In shared memory.
struct Routes {
  std::byte* sources[kMaxGpuRanks];       // This rank's slice in each input, or its inboxes.
  std::byte* destinations[kMaxGpuRanks];  // Its slice in each output, by steps, or its outbox.
  std::byte* staging[kMaxGpuRanks];       // By steps.
};

/// How one operand travels. The same in the whole block.
struct Passage {
  bool staged;
  bool own_slice_too;
  unsigned phase;  // Where in a staging slot the operand's first byte would lie.
};

/// Addresses in shared memory, all moved by one offset, but for one that is this rank's operand.
struct ShiftedExcept {
  std::byte* const* addresses;
  std::size_t offset;
  int exception;
  std::byte* operand;

  __device__ Address operator[](int index) const {
    return {global(index == exception ? operand : addresses[index] + offset), index == exception};
  }
};

template <class Reduction, int kMost, Alignment kKnown>
struct Stages {
  using BlockTile = Tile<kKnown == Alignment::vectors>;
  using Run = BlockTile::Run;

  static constexpr bool kAbreast = kKnown == Alignment::vectors && kMost > 1 && kMost <= 8;

  const Parameters<Reduction, kMost>& p;
  const Routes& routes;
  Passage input;
  Passage output;
  unsigned block;

  /// With nothing staged, one row needs no tiles: the whole grid shares it, in one round. The
  /// kernel for vectors has `fold_directly` for that.
  [[nodiscard]] __device__ bool is_untiled() const {
    return kKnown != Alignment::vectors && !input.staged && !output.staged && p.plan.rows == 1;
  }

  __device__ __forceinline__ void scatter(unsigned round) const {
    if (!p.plan.sources.contains(p.group.rank)) return;
    const BlockTile tile = tile_of(round);
    const unsigned inbox = p.tiling.inbox(block, round, p.group.rank - p.plan.sources.first);
    const unsigned first = input.own_slice_too ? 0 : 1;
    const unsigned owners = p.group.size - first;
    const auto job = [&](unsigned index) {
      const unsigned run_index = tile.runs() == 1 ? 0 : index / owners;
      const unsigned step = first + index - run_index * owners;
      const Run run = tile.run(run_index, p.slices[step]);
      return Copy{global(routes.staging[step]) + (inbox + inbox_phase(step) + run.offset),
                  Address::streaming(p.input.data + p.slices[step].offset + input_offset(run)),
                  run.columns.bytes};
    };
    copy(owners * tile.runs(), tile.longest_run(), job);
  }

  __device__ __forceinline__ void reduce(unsigned round) const {
    const BlockTile tile = is_untiled() ? BlockTile({0, p.pitch}, 1, p.pitch) : tile_of(round);
    const Warps warps = is_untiled() ? interleaved_grid(block) : Warps::of_block();
    for_each_job(warps, tile.runs(), [&](Warps team, unsigned index) {
      const Run run = tile.run(index, p.slices[0]);
      fold<kBulkLoads, kKnown>(team, destinations(round, run), sources(round, run),
                               GroupSize<kMost>{p.plan.sources.count}, run.columns.bytes,
                               p.reduction);
    });
  }

  /// Only a reduce-scatter has rows, and that gathers nothing.
  __device__ __forceinline__ void gather(unsigned round) const {
    if (!p.plan.destinations.contains(p.group.rank)) return;
    const Range tile = p.tiling.tile(p.pitch, block, round);
    const unsigned outbox = p.tiling.outbox(block, round) + output.phase;
    const unsigned first = output.own_slice_too ? 0 : 1;
    const auto job = [&](unsigned index) {
      const Range part = p.slices[first + index].part(tile.offset, tile.bytes);
      return Copy{Address::streaming(p.output.data + part.offset),
                  global(routes.staging[first + index]) + outbox, part.bytes};
    };
    copy(p.group.size - first, tile.bytes, job);
  }

  template <class Job>
  __device__ __forceinline__ void copy(unsigned jobs, std::size_t longest, Job job) const {
    if constexpr (kAbreast) {
      copy_abreast<kBulkLoads, kMost - 1>(Warps::of_block(), static_cast<unsigned>(longest), job);
    } else {
      copy_all<kBulkLoads, kKnown>(Warps::of_block(), jobs, longest, job);
    }
  }

  [[nodiscard]] __device__ BlockTile tile_of(unsigned round) const {
    const std::size_t rows = kKnown == Alignment::vectors ? 1 : p.plan.rows;
    return {p.tiling.tile(p.pitch * rows, block, round), rows, p.pitch};
  }

  [[nodiscard]] __device__ unsigned inbox_phase(unsigned step) const {
    if (kKnown == Alignment::vectors) return 0;
    return (input.phase + p.slices[step].offset) % sizeof(Vector);
  }

  [[nodiscard]] __device__ std::size_t input_offset(const Run& run) const {
    return run.row * p.plan.slices.total + run.columns.offset;
  }

  [[nodiscard]] __device__ ShiftedExcept sources(unsigned round, const Run& run) const {
    const unsigned inbox = p.tiling.inbox(block, round, 0) + inbox_phase(0) + run.offset;
    return {routes.sources, input.staged ? inbox : input_offset(run),
            input.own_slice_too ? kNobody : p.group.rank - p.plan.sources.first,
            p.input.data + p.slices[0].offset + input_offset(run)};
  }

  /// This rank's output, its outbox, both, or every rank's output.
  [[nodiscard]] __device__ Places<ShiftedExcept> destinations(unsigned round,
                                                              const Run& run) const {
    const Range& slice = p.slices[0];
    const std::size_t start = p.plan.delivers() ? slice.offset : run.row * slice.bytes;
    int count = p.plan.delivers() ? p.group.size : 1;
    if (output.staged)
      count = p.plan.destinations.contains(p.group.rank) && !output.own_slice_too ? 2 : 1;
    return {{routes.destinations,
             output.staged ? p.tiling.outbox(block, round) + output.phase : run.columns.offset,
             output.staged ? 1 : 0, p.output.data + start + run.columns.offset},
            count};
  }
};

/// This rank's whole slice, where every operand is symmetric and aligned.
template <int kLoads, class Reduction, int kMost, class Team>
__device__ __forceinline__ void fold_directly(const Parameters<Reduction, kMost>& p,
                                              const Routes& routes, Team team) {
  const Places to(Shifted<std::byte>{routes.destinations}, p.plan.delivers() ? p.group.size : 1);
  fold<kLoads, Alignment::vectors>(team, to, Shifted<std::byte>{routes.sources},
                                   GroupSize<kMost>{p.plan.sources.count}, p.slices[0].bytes,
                                   p.reduction);
}

/// Synchronises the block.
template <Alignment kKnown>
__device__ __forceinline__ Passage passage_of(const Session& session, const Operand& mine,
                                              PeerOperand theirs) {
  const bool staged = !session.holds_for_all_ranks(theirs.is_aligned_like(mine));
  if (kKnown == Alignment::vectors) return {staged, false, 0};
  const unsigned phase = low_bits(mine.data) % sizeof(Vector);
  const bool alike = session.holds_for_all_ranks(theirs.phase % sizeof(Vector) == phase);
  return {staged, !alike && phase != 0, alike ? phase : 0};
}

template <Alignment kKnown, class Reduction, int kMost>
__device__ __forceinline__ bool run_block(const Parameters<Reduction, kMost>& p,
                                          const Session& session) {
  __shared__ Routes routes;
  SessionBarrier barrier(session);
  Negotiation<2> negotiation(session, {p.input, p.output});
  if (!negotiation.receive()) return false;

  // Only the destinations have an output, so one that all ranks share goes to all.
  const PeerOperand their_input = negotiation.theirs(0);
  const PeerOperand their_output = negotiation.theirs(1);
  const int step = steps_to(p.group, Session::peer());
  const int source = Session::peer() - p.plan.sources.first;
  const bool is_source = p.plan.sources.contains(Session::peer());
  const bool delivers = p.plan.delivers();
  if (is_source) routes.sources[source] = their_input.data + p.slices[0].offset;
  if (session.has_peer())
    routes.destinations[step] = delivers ? their_output.data + p.slices[0].offset : p.output.data;

  const bool direct =
      their_input.is_aligned_like(p.input) && (!delivers || their_output.is_aligned_like(p.output));
  if (kKnown == Alignment::vectors && session.holds_for_all_ranks(direct)) {
    // Short chunks divide a slice more evenly. Long ones pay if they take one turn, or many.
    const DrawingGrid grid = session.drawing_grid();
    const std::size_t loaded = p.slices[0].bytes * kMost;
    const unsigned turn = grid.count * kBulkLoads * sizeof(Vector);
    if (loaded <= turn / 2) {
      fold_directly<kBulkLoads / 2>(p, routes, session.grid());
    } else if (loaded > turn && !grid.suits(loaded, kBulkLoads * sizeof(Vector))) {
      fold_directly<kBulkLoads / 2>(p, routes, grid);
    } else {
      fold_directly<kBulkLoads>(p, routes, grid);
    }
    return delivers ? barrier.publish_results() : barrier.release_operands();
  }

  const Passage input = passage_of<kKnown>(session, p.input, their_input);
  const Passage output = delivers ? passage_of<kKnown>(session, p.output, their_output) : Passage{};
  if (session.has_peer()) routes.staging[step] = staging(p.group, Session::peer());
  if (input.staged && is_source)
    routes.sources[source] = staging(p.group) + source * p.tiling.slot_bytes();
  if (output.staged && session.has_peer() && step == 0) routes.destinations[0] = staging(p.group);
  Block::sync();

  const Stages<Reduction, kMost, kKnown> stages{p, routes, input, output, session.block()};
  const bool ok = run_pipeline(
      barrier, {stages.is_untiled() ? 1 : p.tiling.rounds(), input.staged, output.staged},
      [&](unsigned round) { stages.scatter(round); }, [&](unsigned round) { stages.reduce(round); },
      [&](unsigned round) { stages.gather(round); });
  if (!ok) return false;
  if (output.staged) return barrier.release_staging();
  if (delivers) return barrier.publish_results();
  return input.staged || barrier.release_operands();
}

template <Alignment kKnown, class Reduction, int kMost>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    reduce_bulk(const __grid_constant__ Parameters<Reduction, kMost> parameter) {
  const auto& p = grid_constant(parameter);
  run_collective(p.group, [&](const Session& session) { return run_block<kKnown>(p, session); });
}

}  // namespace symmem::reduction::bulk
