// Collectives through an NVSwitch (NVLS). Each rank has one piece of the message to relay. It has
// the switch sum that piece of all inputs, or else reads its own input. It then has the switch
// store the piece to all outputs, or else writes its own output.
//
// The switch reaches an operand in place if all headers name the same place in one buffer. Any
// other operand goes through the pipeline of staging.cuh, with a tile of every piece in one outbox:
//
//     push     copy the input's tiles to this rank's outbox
//     process  relay this rank's tile, from and to all outboxes at once
//     pull     copy the outbox to the output
//
// A multicast address and an ordinary one are aliases. The PTX memory model orders two accesses
// through aliases if one `fence.proxy.alias` lies anywhere on the causality path between them, in
// whichever thread. Here each such path ends with a wait, for the headers or at a barrier, in the
// block that makes the later access or in an earlier kernel of its stream. So one thread fences
// after each wait, between two block barriers. Only the barrier that says "I have read your memory"
// needs none, for the reason that `kDoneReading` gives. The same reason lets a thread store, in
// place, what it has just loaded through the other address.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <symmem/device/multimem.cuh>
#include <symmem/device/staging.cuh>
#include <symmem/device/unaligned.cuh>
#include <symmem/operand.hpp>

namespace symmem::device {

/// Kernels take the switch's type as a parameter, so that tests can supply one that loops over the
/// peers. Before sm_90 no memory has a multicast address.
struct NvSwitch {
  template <class T>
  [[nodiscard]] __device__ Vector load_sum([[maybe_unused]] const std::byte* address) const {
    if constexpr (multimem::kAvailable) return multimem::load_sum<T>(as<Vector>(address));
    return {};
  }

  __device__ static void store([[maybe_unused]] std::byte* address, Vector vector) {
    if constexpr (multimem::kAvailable) multimem::store(as<Vector>(address), vector);
  }
};

template <class Switch>
struct Multicast {
  GroupHandle group;
  /// These name a buffer only if it has a multicast address, and their pieces are whole vectors.
  Operand input;
  Operand output;
  std::byte* staging;  ///< Its multicast address. Null only if the switch reaches the operands.
  Switch fabric;
  std::size_t longest;         ///< Of the pieces.
  Range pieces[kMaxGpuRanks];  ///< By rank, within each operand that the switch works on.
};

/// A barrier after whose `wait` the block may change between multicast and ordinary addresses.
struct MulticastBarrier : SessionBarrier {
  using SessionBarrier::SessionBarrier;

  /// Follows a wait that has synchronised the block.
  __device__ static void fence_aliases() {
    if (threadIdx.x == 0) multimem::fence();
    Block::sync();
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): `run_pipeline` calls it.
  [[nodiscard]] __device__ bool wait(std::memory_order order) {
    const bool arrived = SessionBarrier::wait(order);
    fence_aliases();
    return arrived;
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): that would skip the fence.
  [[nodiscard]] __device__ bool arrive_and_wait(std::memory_order order) {
    arrive(order);
    return wait(order);
  }
};

/// How a block's outboxes hold a tile of every piece, each in a cell of whole cache lines.
class MulticastTiling {
 public:
  __device__ MulticastTiling(std::size_t longest, unsigned ranks, unsigned block)
      : outboxes_(round_up(longest, arch::kLineBytes) * ranks, gridDim.x,
                  {.inboxes = 0, .outbox = true}, widest_tile(1), arch::kLineBytes * ranks),
        cell_bytes_(outboxes_.tile_bytes() / ranks),
        block_(block) {}

  [[nodiscard]] __device__ unsigned rounds() const { return outboxes_.rounds(); }
  [[nodiscard]] __device__ unsigned cell_bytes() const { return cell_bytes_; }

  [[nodiscard]] __device__ Range tile(Range piece, unsigned round) const {
    return piece.part((std::size_t{round} * gridDim.x + block_) * cell_bytes_, cell_bytes_);
  }

  /// The offset, in any rank's staging, of the tile of `owner`'s piece.
  [[nodiscard]] __device__ unsigned cell(unsigned owner, unsigned round) const {
    return outboxes_.outbox(block_, round) + owner * cell_bytes_;
  }

 private:
  Tiling outboxes_;
  unsigned cell_bytes_;
  unsigned block_;
};

/// `store(offset, load(offset))` for each vector of `bytes`, with four in flight in each thread.
template <class Load, class Store>
__device__ __forceinline__ void relay_vectors(Threads threads, std::size_t bytes, Load load,
                                              Store store) {
  constexpr unsigned kDepth = 4;
  const std::size_t stride = threads.count * sizeof(Vector);
#pragma unroll 1
  for (std::size_t at = threads.index * sizeof(Vector); at < bytes; at += kDepth * stride) {
    Vector vectors[kDepth]{};
#pragma unroll
    for (unsigned step = 0; step < kDepth; ++step) {
      if (at + step * stride < bytes) vectors[step] = load(at + step * stride);
    }
#pragma unroll
    for (unsigned step = 0; step < kDepth; ++step) {
      if (at + step * stride < bytes) store(at + step * stride, vectors[step]);
    }
  }
}

/// Whose output gets a rank's piece.
enum class Receivers { own, all };

/// One logical block. The switch sums the inputs as `T`. If that is `void`, a rank's input is its
/// piece alone, as its output is with `Receivers::own`.
template <class T, Receivers kReceivers, class Switch>
[[nodiscard]] __device__ __forceinline__ bool run_multicast(const Multicast<Switch>& p,
                                                            const Session& session) {
  constexpr bool kSums = !std::is_void_v<T>;
  constexpr bool kSpreads = kReceivers == Receivers::all;
  const GroupHandle& group = p.group;
  MulticastBarrier barrier(session);
  Header<4> theirs{{p.input.buffer, p.input.offset, p.output.buffer, p.output.offset}};
  session.announce(theirs);
  const MulticastTiling tiling(p.longest, group.size, session.block());
  if (!Block::all(session.receive_header(theirs))) return false;

  const auto is_staged = [&](const Operand& mine, std::uint64_t buffer, std::uint64_t offset) {
    return !session.holds_for_all_ranks(buffer != 0 && buffer == mine.buffer &&
                                        offset == mine.offset);
  };
  const bool pushes = kSums && is_staged(p.input, theirs.words[0], theirs.words[1]);
  const bool pulls = kSpreads && is_staged(p.output, theirs.words[2], theirs.words[3]);
  const bool tiled = pushes || pulls;
  if (!pushes) MulticastBarrier::fence_aliases();  // Otherwise a barrier precedes the switch.

  const auto copy_tiles = [&](auto job) {
    copy_all<kBulkLoads / 2>(Warps::of_block(), group.size, tiling.cell_bytes(), job);
  };
  const auto push = [&](unsigned round) {
    copy_tiles([&](unsigned owner) {
      const Range tile = tiling.tile(p.pieces[owner], round);
      return Copy{global(staging(group)) + tiling.cell(owner, round),
                  Address::streaming(p.input.data + tile.offset), tile.bytes};
    });
  };
  const auto pull = [&](unsigned round) {
    copy_tiles([&](unsigned owner) {
      const Range tile = tiling.tile(p.pieces[owner], round);
      return Copy{Address::streaming(p.output.data + tile.offset),
                  global(staging(group)) + tiling.cell(owner, round), tile.bytes};
    });
  };
  const auto relay = [&](unsigned round) {
    const Range piece = p.pieces[group.rank];
    const Range tile = tiled ? tiling.tile(piece, round) : piece;
    const std::size_t skipped = tile.offset - piece.offset;
    const auto address = [&](const Operand& operand, bool staged) {
      return staged ? p.staging + tiling.cell(group.rank, round) : operand.multicast + tile.offset;
    };
    const auto load = [&](std::size_t at) {
      if constexpr (kSums) {
        return p.fabric.template load_sum<T>(address(p.input, pushes) + at);
      } else {
        return load_vector(p.input.data + skipped, tile.bytes, at);
      }
    };
    const auto store = [&](std::size_t at, Vector vector) {
      if constexpr (kSpreads) {
        p.fabric.store(address(p.output, pulls) + at, vector);
      } else {
        store_vector(p.output.data + skipped, tile.bytes, at, vector);
      }
    };
    relay_vectors(tiled ? Warps::of_block() : session.grid(), tile.bytes, load, store);
  };
  if (!run_pipeline(barrier, {tiled ? tiling.rounds() : 1, pushes, pulls}, push, relay, pull)) {
    return false;
  }
  // A rank that leaves unbinds its staging, so it waits for the switch's reads of that too.
  if (!kSpreads) return barrier.release_operands();
  if (pulls) return barrier.release_staging();
  const bool published = barrier.publish_results();
  MulticastBarrier::fence_aliases();
  return published;
}

}  // namespace symmem::device
