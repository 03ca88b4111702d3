// The sliced kernels: every island slices the same message among its ranks, and each rank takes
// only its slice across the network. An all-reduce goes chunk by chunk:
//
//   1. The island reduce-scatters, which leaves each rank its slice of the island's partial result.
//   2. Each byte is folded, in island order, by a rank that holds it: on every island (one-shot),
//      or on one, which then sends the result back (two-shot).
//   3. The island all-gathers.
//
// Islands of different sizes slice differently, so a slice may meet several on another island.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "plan/partition.hpp"
#include "runtime/islands/resources.hpp"

namespace symmem::islands {

/// One part of a message, as each island slices it. Its own ranges count bytes of partial results,
/// and those that it gives out count bytes of the operands.
class Chunk {
 public:
  Chunk(const Resources& resources, const backend::Call& call, std::size_t bytes);

  [[nodiscard]] Range mine() const { return {mine_.offset / growth_, mine_.bytes / growth_}; }

  /// Steps 1 and 2. Returns where this rank's slice of the result is, on all islands or on `only`
  /// one.
  std::byte* reduce(std::byte* input, std::optional<int> only = {}) const;

  /// Step 3.
  void all_gather(std::byte* slice, std::byte* output) const;

  /// The same for a `root` on this island. No other rank needs an output.
  void gather(std::byte* slice, std::byte* output, int root) const;

  /// Calls `visit(rank, piece)` for each rank of `island` that holds a piece of `range`. Outside
  /// this class, it is for calls whose data does not grow.
  template <class Visit>
  void for_each_holder(int island, Range range, const Visit& visit) const {
    for (int place = 0; place < map_.size_of(island); ++place) {
      const Range piece = intersection(slices(island)[place], range);
      if (piece.bytes != 0) visit(map_.members(island)[place], piece);
    }
  }

 private:
  static Range intersection(Range a, Range b);

  [[nodiscard]] std::size_t operand_bytes() const { return bytes_ / growth_; }
  [[nodiscard]] bool two_shot() const { return call_.signature.algorithm() == Algorithm::two_shot; }
  [[nodiscard]] plan::Partition slices(int island) const {
    return plan::Partition::balanced(bytes_, map_.size_of(island));
  }
  [[nodiscard]] std::byte* at(Range piece) const {
    return resources_.scratch.slice + (piece.offset - mine_.offset);
  }

  /// What `island` folds of this rank's slice. In a two-shot that is its part of each of the
  /// largest island's slices, the stripes, which gives all its ranks some of the work.
  [[nodiscard]] std::vector<Range> duties(int island, std::optional<int> only) const;

  void fold_duties(std::optional<int> only) const;
  void share_duties(std::optional<int> only) const;

  const Resources& resources_;
  const plan::IslandMap& map_;
  const backend::Call& call_;
  std::size_t growth_;
  std::size_t bytes_;
  Range mine_;
  std::vector<std::size_t> counts_;
};

/// Calls `visit(chunk, offset)`. The smallest island's slices fit the scratch, and so does all of
/// a chunk that is widened.
template <class Visit>
void for_each_chunk(const Resources& resources, const backend::Call& call, std::size_t bytes,
                    const Visit& visit) {
  const bool has_rows = call.signature.operation == plan::Operation::all_reduce_rms_norm;
  const std::size_t inbox = has_rows ? kPackBytes - kSliceBytes : kPackBytes;
  const std::size_t one_shot =
      round_down(inbox / resources.map.remote_islands().size(), kLineBytes);
  const std::size_t slice = call.signature.algorithm() == Algorithm::one_shot
                                ? smaller(one_shot, kSliceBytes)
                                : kSliceBytes;
  std::size_t step = slice * static_cast<std::size_t>(resources.map.smallest());
  if (growth(call) != 1) step = smaller(step, inbox) / growth(call);
  for (std::size_t offset = 0; offset < bytes; offset += step) {
    visit(Chunk(resources, call, smaller(step, bytes - offset)), offset);
  }
}

}  // namespace symmem::islands
