// Any `plan::Exchange` at any size, and the all-to-all whose counts live on the device.
//
// Senders push into symmetric outputs; failing that, receivers pull from symmetric inputs. Either
// way one barrier ends the call. Otherwise, in each round a sender copies a tile of each piece to
// its own staging, and after a barrier the receivers pull it. A block reads a tile of its input
// before it writes that tile of its output, so an all-to-all works in place.

#include <cstdint>

#include "backend/gpu/bulk.cuh"
#include "backend/gpu/deal.cuh"
#include "backend/gpu/protocols.hpp"
#include "collectives/exchange/gpu/exchange.cuh"

namespace symmem::gpu {
namespace {

struct Operands {
  GroupHandle group;
  Operand input;
  Operand output;
};

/// A `Range` that shared memory can hold: it has no initialiser.
struct Piece {
  std::size_t offset;
  std::size_t bytes;
};

/// What this rank exchanges with each peer, by `steps_to` it. In shared memory.
struct Pieces {
  Piece outgoing[kMaxGpuRanks];     // Within the input.
  Piece incoming[kMaxGpuRanks];     // Within the output.
  std::byte* remote[kMaxGpuRanks];  // The piece in the peer's symmetric operand.
};

enum class Route { push, pull, staged };

struct Shape {
  Route route;
  bool uniform;  // Every receiver gets the same piece, so it is read, or staged, once.
  std::size_t longest;
};

/// Copies a piece to all its receivers' outputs at once, but not onto itself.
__device__ void fan_out(const Operands& p, const Session& call, const Pieces& pieces) {
  const std::byte* piece = p.input.data + pieces.outgoing[0].offset;
  const int skip = pieces.remote[0] == piece ? 1 : 0;
  const std::size_t bytes = pieces.outgoing[0].bytes;
  const auto outputs = [&](std::size_t offset) {
    return device::Places(Shifted<std::byte>{pieces.remote + skip, offset}, p.group.size - skip);
  };
  // Stores are the limit, and more of them at once only get in the way.
  const unsigned part_bytes = p.group.size <= 2 ? 4 * kKiB : 2 * kKiB;
  const std::size_t dealt = deal(call, bytes, part_bytes, [&](std::size_t start) {
    device::copy<kLoads / 2>(device::Warp(), outputs(start), piece + start, part_bytes);
  });
  device::copy<kLoads / 4>(interleaved_grid(call.block()), outputs(dealt), piece + dealt,
                           bytes - dealt);
}

__device__ void copy_piece(device::Threads team, std::byte* to, const std::byte* from,
                           std::size_t bytes) {
  if (to != from) device::copy<kLoads>(team, global(to), global(from), bytes);
}

__device__ void copy_directly(const Operands& p, const Session& call, const Pieces& pieces,
                              Route route) {
  // Each piece gets the whole grid, unless there are enough of them to keep it busy.
  const auto copy = [&](device::Threads team, unsigned step) {
    const Piece piece = route == Route::push ? pieces.outgoing[step] : pieces.incoming[step];
    std::byte* remote = pieces.remote[step];
    copy_piece(team, route == Route::push ? remote : p.output.data + piece.offset,
               route == Route::push ? p.input.data + piece.offset : remote, piece.bytes);
  };
  constexpr std::size_t kLong = 256 * kKiB;
  const Piece* lengths = route == Route::push ? pieces.outgoing : pieces.incoming;
  share(interleaved_grid(call.block()), p.group.size, [&](device::Threads team, unsigned step) {
    if (lengths[step].bytes < kLong) copy(team, step);
  });
#pragma unroll 1
  for (int step = 0; step < p.group.size; ++step) {
    if (lengths[step].bytes >= kLong) copy(interleaved_grid(call.block()), step);
  }
}

__device__ bool copy_through_staging(const Operands& p, const Session& call, const Pieces& pieces,
                                     const Shape& shape, BlockBarrier& barrier) {
  const GroupHandle& group = p.group;
  const unsigned slots = shape.uniform ? 1 : group.size;
  const Tiling tiling = Tiling(shape.longest, gridDim.x, group.size).of(call.block());
#pragma unroll 1
  for (unsigned round = 0; round < tiling.rounds(); ++round) {
    share(device::Block(), slots, [&](device::Threads team, unsigned step) {
      const Piece piece = pieces.outgoing[step];
      const Range tile = tiling.tile(piece.bytes, round);
      if (step == 0 && !shape.uniform) {
        copy_piece(team, p.output.data + pieces.incoming[0].offset + tile.offset,
                   p.input.data + piece.offset + tile.offset, tile.bytes);
      } else {
        copy_piece(team, workspace(group).staging + tiling.staging(round, step),
                   p.input.data + piece.offset + tile.offset, tile.bytes);
      }
    });
    // Publishes this round's staging, and frees the set that the next round overwrites.
    if (!barrier.arrive_and_wait(std::memory_order_acq_rel)) return false;

    const unsigned first = shape.uniform ? 0 : 1;
    share(device::Block(), group.size - first, [&](device::Threads team, unsigned job) {
      const unsigned step = first + job;
      const Piece piece = pieces.incoming[step];
      const Range tile = tiling.tile(piece.bytes, round);
      const unsigned slot = shape.uniform ? 0 : group.size - step;
      copy_piece(team, p.output.data + piece.offset + tile.offset,
                 workspace(group, rank_after(group, step)).staging + tiling.staging(round, slot),
                 tile.bytes);
    });
  }
  return release_staging(group, barrier);
}

__device__ bool move_pieces(const Operands& p, const Session& call, const Pieces& pieces,
                            const Shape& shape, BlockBarrier& barrier) {
  if (shape.route == Route::staged) return copy_through_staging(p, call, pieces, shape, barrier);
  if (shape.route == Route::push && shape.uniform) {
    fan_out(p, call, pieces);
  } else {
    copy_directly(p, call, pieces, shape.route);
  }
  return shape.route == Route::push ? barrier.arrive_and_wait(std::memory_order_acq_rel)
                                    : release_operands(p.group, barrier);
}

struct ExchangeBulk : Operands {
  DeviceExchange exchange;
};

__device__ __forceinline__ bool run_block(const ExchangeBulk& p, const Session& call) {
  __shared__ Pieces pieces;
  const GroupHandle& group = p.group;
  BlockBarrier barrier = block_barrier(group, call.block());
  const int peer = call.has_peer() ? Session::peer() : group.rank;
  const Range outgoing = p.exchange.source(group.rank, peer);
  const Range incoming = p.exchange.destination(peer, group.rank);
  Header<4> header{{p.input.buffer, p.input.offset + outgoing.offset, p.output.buffer,
                    p.output.offset + incoming.offset}};
  call.announce(header);
  const PeerOperand input(call, p.input);
  const PeerOperand output(call, p.output);
  if (!device::Block::all(call.receive_header(header))) return false;

  const plan::Exchange& plan = p.exchange.plan;
  const Route route = output.is_shared(call, header.extra[2])  ? Route::push
                      : input.is_shared(call, header.extra[0]) ? Route::pull
                                                               : Route::staged;
  if (call.has_peer()) {
    const int step = steps_to(group, peer);
    pieces.outgoing[step] = {outgoing.offset, outgoing.bytes};
    pieces.incoming[step] = {incoming.offset, incoming.bytes};
    pieces.remote[step] =
        route == Route::push ? output.at(header.extra[3]) : input.at(header.extra[1]);
  }
  device::Block::sync();

  const bool uniform = plan.input_stride == 0 && plan.receivers.count == group.size;
  return move_pieces(p, call, pieces, {route, uniform, plan.places.longest}, barrier);
}

struct ExchangeUneven : Operands {
  all_to_all_uneven::UnevenExchange counts;
  std::size_t element;
};

/// Checks this rank's counts, and finds the piece for this thread's peer and the longest piece.
__device__ bool lay_out_input(const ExchangeUneven& p, Range& piece, Word& longest) {
  std::uint64_t start = 0;
#pragma unroll 1
  for (int rank = 0; rank < p.group.size; ++rank) {
    const auto count = static_cast<std::uint64_t>(p.counts.send_counts[rank]);
    if (count > p.counts.input_count - start) {
      detail::report(p.group, detail::Cause::bad_send_counts, rank, {count, p.counts.input_count});
      return false;
    }
    if (rank == Session::peer()) piece = {start * p.element, count * p.element};
    longest = larger(longest, count * p.element);
    start += count;
  }
  return true;
}

/// The header brings each receiver its count and the piece's place. A sender cannot know where the
/// piece goes, so receivers pull.
__device__ __forceinline__ bool run_block(const ExchangeUneven& p, const Session& call) {
  __shared__ Pieces pieces;
  __shared__ Word lengths[kMaxGpuRanks];
  __shared__ Word longest_from[kMaxGpuRanks];
  const GroupHandle& group = p.group;
  BlockBarrier barrier = block_barrier(group, call.block());

  Range outgoing;
  Word longest = 0;
  if (!device::Block::all(!call.has_peer() || lay_out_input(p, outgoing, longest))) return false;
  Header<4> header{{p.input.buffer, p.input.offset + outgoing.offset, outgoing.bytes, longest}};
  call.announce(header);
  const PeerOperand input(call, p.input);
  if (!device::Block::all(call.receive_header(header))) return false;

  const int peer = Session::peer();
  if (call.has_peer()) {
    lengths[peer] = header.extra[2];
    longest_from[peer] = header.extra[3];
  }
  const Route route = input.is_shared(call, header.extra[0]) ? Route::pull : Route::staged;

  Range incoming{0, header.extra[2]};
  std::size_t total = 0;
#pragma unroll 1
  for (int rank = 0; rank < group.size; ++rank) {
    if (rank == peer) incoming.offset = total;
    total += lengths[rank];
    longest = larger(longest, longest_from[rank]);
  }
  if (total > p.counts.output_count * p.element) {
    if (threadIdx.x == 0) {
      detail::report(group, detail::Cause::output_overflow, group.rank,
                     {total / p.element, p.counts.output_count});
    }
    return false;
  }

  if (call.has_peer()) {
    const int step = steps_to(group, peer);
    pieces.outgoing[step] = {outgoing.offset, outgoing.bytes};
    pieces.incoming[step] = {incoming.offset, incoming.bytes};
    pieces.remote[step] = input.at(header.extra[1]);
    if (call.block() == 0)
      p.counts.received_counts[peer] = static_cast<std::int64_t>(incoming.bytes / p.element);
  }
  device::Block::sync();
  return move_pieces(p, call, pieces, {route, false, longest}, barrier);
}

template <class Parameters>
__global__ void __launch_bounds__(kMaxThreads, 1)
    exchange_bulk(const __grid_constant__ Parameters p) {
  run_collective(p.group, [&](const Session& call) { return run_block(p, call); });
}

}  // namespace

Protocol<plan::Exchange> load_bulk_exchange(const Launcher& launcher) {
  const Kernel kernel = launcher.load_dependent(&exchange_bulk<ExchangeBulk>);
  return [=](const backend::Collective& call, const plan::Exchange& exchange) {
    const int ranks = launcher.group.size;
    const std::size_t bytes = exchange.places.longest * ranks;
    launcher.launch(kernel, launcher.spread_loads(bytes), call,
                    ExchangeBulk{{{}, call.input, call.output}, DeviceExchange(exchange, ranks)},
                    bytes);
  };
}

Protocol<all_to_all_uneven::UnevenExchange> load_uneven_exchange(const Launcher& launcher) {
  const Kernel kernel = launcher.load_dependent(&exchange_bulk<ExchangeUneven>);
  return [=](const backend::Collective& call, const all_to_all_uneven::UnevenExchange& counts) {
    // Ranks share no size here, and their grids must match.
    const std::size_t element = size_of(call.signature.type);
    launcher.launch(kernel, launcher.largest, call,
                    ExchangeUneven{{{}, call.input, call.output}, counts, element},
                    counts.output_count * element);
  };
}

}  // namespace symmem::gpu
