// Any `plan::Reduction`, at any size.
//
// On symmetric memory each owner folds its slice straight from the sources' inputs into the
// destinations' outputs, and one barrier ends the call. An operand that is not symmetric on all
// ranks goes through staging instead, in a pipeline with one barrier a round:
//
//     scatter  tile r      a source pushes its part to the owner's staging, slot `source`
//     fold     tile r - 1  the owner folds, and keeps the result in its staging, slot `owner`
//     gather   tile r - 2  a destination pulls the result

#include "backend/gpu/bounds.cuh"
#include "backend/gpu/bulk.cuh"
#include "backend/gpu/protocols.hpp"
#include "collectives/reduction/gpu/reduction_kernels.cuh"

namespace symmem::gpu {
namespace bulk_reduction {
namespace {

struct Parameters {
  GroupHandle group;
  Operand input;
  Operand output;
  Range slice;  // This rank's.
  plan::Reduction plan;
  Tiling tiling;
  Bounds bounds;
};

/// In shared memory.
struct Routes {
  std::byte* sources[kMaxGpuRanks];       // This rank's slice in each rank's input, or its slot.
  std::byte* destinations[kMaxGpuRanks];  // Where the result goes, this rank's output first.
  std::byte* staging[kMaxGpuRanks];       // By `steps_to` the rank,
  std::size_t offsets[kMaxGpuRanks];      // and likewise its slice.
  std::size_t lengths[kMaxGpuRanks];
};

/// Why the plain loop over symmetric memory will not do. The same in the whole block.
enum Detour : unsigned { kStagedInput = 1, kStagedOutput = 2, kMisaligned = 4, kFailed = 8 };

/// Exchanges headers and returns the detours. The routes are right as far as those allow.
__device__ __forceinline__ unsigned find_routes(const Parameters& p, const Session& call,
                                                Routes& routes, unsigned& detours) {
  if (call.has_peer()) {
    Header<4> header{{p.input.buffer, p.input.offset, p.output.buffer, p.output.offset}};
    call.announce(header);
    const int peer = Session::peer();
    const PeerOperand input(call, p.input);
    const PeerOperand output(call, p.output);
    unsigned mine = call.receive_header(header) ? 0 : kFailed;

    std::byte* source = input.at(header.extra[1]) + p.slice.offset;
    std::byte* destination =
        p.plan.delivers() ? output.at(header.extra[3]) + p.slice.offset : p.output.data;
    routes.sources[peer] = source;
    routes.destinations[steps_to(p.group, peer)] = destination;
    if (!input.is(header.extra[0])) mine |= kStagedInput;
    if (p.plan.delivers() && !output.is(header.extra[2])) mine |= kStagedOutput;
    if ((detail::low_bits(source) | detail::low_bits(destination)) % sizeof(device::Vector) != 0)
      mine |= kMisaligned;
    if (mine != 0) atomicOr(&detours, mine);
  }
  device::Block::sync();
  return detours;
}

__device__ __forceinline__ void route_through_staging(const Parameters& p, const Session& call,
                                                      unsigned detours, Routes& routes) {
  if (call.has_peer()) {
    const int peer = Session::peer();
    const int step = steps_to(p.group, peer);
    const Range slice = p.plan.owners.contains(peer) ? p.bounds(p.plan.slices, peer) : Range{};
    routes.staging[step] = workspace(p.group, peer).staging;
    routes.offsets[step] = slice.offset;
    routes.lengths[step] = slice.bytes;
    if ((detours & kStagedInput) != 0)
      routes.sources[peer] = workspace(p.group).staging + p.tiling.slot(peer);
    if ((detours & kStagedOutput) != 0 && step == 0)
      routes.destinations[0] = p.output.data + p.slice.offset;
  }
  device::Block::sync();
}

/// Cuts a tile of the slices of all rows, laid end to end, at the rows' ends. Calls
/// `work(team, offset from the first row's slice, offset in the tile, bytes)` for each run.
template <class Work>
__device__ __forceinline__ void for_each_run(device::Threads threads, const plan::Reduction& plan,
                                             std::size_t slice_bytes, Range tile, Work work) {
  if (tile.bytes == 0) return;
  const std::size_t end = tile.offset + tile.bytes;
  std::size_t first = 0;
  unsigned runs = 1;
  if (plan.rows != 1) [[unlikely]] {
    first = tile.offset / slice_bytes;
    runs = static_cast<unsigned>((end - 1) / slice_bytes - first + 1);
  }
  share(threads, runs, [&](device::Threads team, unsigned run) {
    Range place = tile;
    unsigned offset = 0;
    if (plan.rows != 1) [[unlikely]] {
      const std::size_t row = first + run;
      const std::size_t from = larger(tile.offset, row * slice_bytes);
      place = {from + row * (plan.slices.total - slice_bytes),
               smaller(end, (row + 1) * slice_bytes) - from};
      offset = static_cast<unsigned>(from - tile.offset);
    }
    work(team, place.offset, offset, static_cast<unsigned>(place.bytes));
  });
}

/// A round that does not exist.
constexpr unsigned kNone = ~0U;

/// Scatters one round and gathers another, side by side.
__device__ __forceinline__ void move_tiles(const Parameters& p, const Tiling& tiling,
                                           const Routes& routes, unsigned scattered,
                                           unsigned gathered) {
  const unsigned peers = p.group.size - 1;
  const unsigned scatters = scattered != kNone ? peers : 0;
  const auto move = [&](device::Threads team, unsigned job) {
    const bool scatter = job < scatters;
    const unsigned round = scatter ? scattered : gathered;
    const int step = static_cast<int>(1 + (scatter ? job : job - scatters));
    std::byte* slot = routes.staging[step] +
                      tiling.staging(round, scatter ? p.group.rank : rank_after(p.group, step));
    std::byte* slice = (scatter ? p.input.data : p.output.data) + routes.offsets[step];
    for_each_run(team, p.plan, routes.lengths[step],
                 tiling.tile(routes.lengths[step] * p.plan.rows, round),
                 [&](device::Threads threads, std::size_t place, unsigned offset, unsigned bytes) {
                   device::copy<kLoads>(threads, global(scatter ? slot + offset : slice + place),
                                        global(scatter ? slice + place : slot + offset), bytes);
                 });
  };
  share(device::Block(), scatters + (gathered != kNone ? peers : 0), move);
}

/// `Shifted`, but for one address.
template <class T>
struct ShiftedExcept {
  Shifted<T> others;
  int exception;
  std::byte* address;

  __device__ T* operator[](int index) const {
    return global(
        detail::as<T>(index == exception ? address : others.addresses[index] + others.offset));
  }
};

template <class T, class Op>
__device__ __forceinline__ void fold_tile(const Parameters& p, const Tiling& tiling,
                                          const Routes& routes, unsigned detours, unsigned round) {
  const int rank = p.group.rank;
  const plan::Ranks sources = p.plan.sources;
  const Range tile = tiling.tile(p.slice.bytes * p.plan.rows, round);
  const bool staged_output = (detours & kStagedOutput) != 0;
  int places = p.plan.delivers() ? p.plan.destinations.count : 1;
  if (staged_output) places = p.plan.destinations.contains(rank) ? 2 : 1;

  const auto run = [&](device::Threads team, std::size_t place, unsigned offset, unsigned bytes) {
    const std::size_t shift =
        (detours & kStagedInput) != 0 ? tiling.staging(round, 0) + offset : place;
    const device::Places from(ShiftedExcept<T>{{routes.sources + sources.first, shift},
                                               rank - sources.first,
                                               p.input.data + p.slice.offset + place},
                              sources.count);
    const device::Places to(
        ShiftedExcept<T>{{routes.destinations, tile.offset + offset},
                         staged_output ? places - 1 : detail::kNobody,
                         workspace(p.group).staging + tiling.staging(round, rank) + offset},
        places);
    if (std::is_same_v<T, std::uint8_t> && sources.count == 1) {  // A broadcast.
      device::copy<kLoads>(team, to, from[0], bytes);
    } else {
      device::reduce<kLoads>(team, to, from, bytes / sizeof(T), as_op<Op>(p.plan.op));
    }
  };
  for_each_run(device::Block(), p.plan, p.slice.bytes, tile, run);
}

/// Leaves the last barrier, which protects symmetric operands, to the caller.
template <class T, class Op>
__device__ __forceinline__ bool run_pipeline(const Parameters& p, const Tiling& tiling,
                                             const Routes& routes, unsigned detours,
                                             BlockBarrier& barrier) {
  const unsigned fold_lag = (detours & kStagedInput) != 0 ? 1 : 0;
  const unsigned gather_lag = fold_lag + ((detours & kStagedOutput) != 0 ? 1 : 0);
  const bool scatters = fold_lag != 0 && p.plan.sources.contains(p.group.rank);
  const bool gathers = gather_lag != fold_lag && p.plan.destinations.contains(p.group.rank);
  const unsigned rounds = tiling.rounds();

#pragma unroll 1
  for (unsigned step = 0; step < rounds + gather_lag; ++step) {
    // Publishes the last step's staging, and frees the set that this step overwrites.
    if (step != 0 && gather_lag != 0 && !barrier.arrive_and_wait(std::memory_order_acq_rel))
      return false;
    move_tiles(p, tiling, routes, scatters && step < rounds ? step : kNone,
               gathers && step >= gather_lag ? step - gather_lag : kNone);
    if (step - fold_lag < rounds) fold_tile<T, Op>(p, tiling, routes, detours, step - fold_lag);
  }
  return true;
}

/// The plain loop: aligned symmetric operands, in one row.
template <class T>
__device__ __forceinline__ void sum_directly(const Parameters& p, const Session& call,
                                             const Routes& routes) {
  const device::Threads threads = interleaved_grid(call.block());
  // Only the destinations have an output, so one that all ranks share goes to all.
  const device::Places to(Shifted<T>{routes.destinations}, p.plan.delivers() ? p.group.size : 1);
  const device::Places from(Shifted<T>{routes.sources}, p.group.size);
  const std::size_t vectors = p.slice.bytes / sizeof(device::Vector);
  const std::size_t done = detail::sum_usual<T, kLoads>(threads, to, from, vectors);
  detail::reduce_units<T, device::Vector, 8>(threads, to, from, done, vectors, ReduceOp::sum);
}

template <class T, class Op>
__device__ __forceinline__ bool run_block(const Parameters& p, const Session& call,
                                          unsigned& shared_detours) {
  __shared__ Routes routes;
  BlockBarrier barrier = block_barrier(p.group, call.block());
  const unsigned detours = find_routes(p, call, routes, shared_detours);
  if ((detours & kFailed) != 0) return false;

  const bool plain =
      detours == 0 && p.plan.rows == 1 && p.slice.bytes % sizeof(device::Vector) == 0;
  if (std::is_same_v<Op, device::Sum> && plain) [[likely]] {
    if constexpr (std::is_same_v<Op, device::Sum>) sum_directly<T>(p, call, routes);
  } else {
    route_through_staging(p, call, detours, routes);
    if (!run_pipeline<T, Op>(p, p.tiling.of(call.block()), routes, detours, barrier)) return false;
  }

  if ((detours & kStagedOutput) != 0) return release_staging(p.group, barrier);
  if (p.plan.delivers()) return publish_results(p.group, barrier);
  return (detours & kStagedInput) != 0 || release_operands(p.group, barrier);
}

template <class T, class Op>
__global__ void __launch_bounds__(kMaxThreads, 1)
    reduce_bulk(const __grid_constant__ Parameters p) {
  __shared__ unsigned detours;  // Every logical block finds the same.
  if (threadIdx.x == 0) detours = 0;
  run_collective(p.group, [&](const Session& call) { return run_block<T, Op>(p, call, detours); });
}

}  // namespace
}  // namespace bulk_reduction

Protocol<plan::Reduction> load_bulk_reduction(const Launcher& launcher) {
  using namespace bulk_reduction;
  const ReductionKernels kernels(launcher,
                                 []<class T, class Op>(T, Op) { return &reduce_bulk<T, Op>; });
  return [=](const backend::Collective& call, const plan::Reduction& reduction) {
    const int ranks = launcher.group.size;
    const std::size_t bytes = reduction.longest() * ranks;
    const Grid grid = launcher.spread_loads(bytes);
    launcher.launch(kernels[reduction], grid, call,
                    Parameters{{},
                               call.input,
                               call.output,
                               reduction.slice(launcher.group.rank),
                               reduction,
                               Tiling(reduction.longest(), grid.blocks, ranks),
                               Bounds(reduction.slices, ranks)},
                    bytes);
  };
}

}  // namespace symmem::gpu
