// A dispatch's parameters, and what both its protocols do with its operands.
#pragma once

#include <cstddef>
#include <cstdint>

#include "collectives/experts/gpu/resolver.cuh"

namespace symmem::experts::on_gpu::dispatching {

/// The rows, or their scales.
struct Plane {
  const std::byte* from;
  std::size_t pitch;  // Between the tokens there.
  std::byte* to;
  unsigned bytes;
  unsigned slot_offset;
};

/// A token's chunks: those of its row, and then those of its scales. There is at least one.
struct Chunks {
  Chunks(const Dispatch& plan, unsigned chunk_bytes)
      : of_row(divide_up(plan.row_bytes, chunk_bytes)),
        count(larger<std::size_t>(of_row + divide_up(plan.scale_bytes, chunk_bytes), 1)) {}

  unsigned of_row;
  Count count;
};

struct Parameters {
  GroupHandle group;
  Routing routing;
  Resolution resolution;
  Operand rows;
  Plane planes[2];
  Chunks packet_chunks;
  Chunks bulk_chunks;
  Count packet_items;  // Of a token.
  bool weighted;
  const float* weights;
  float* row_weights;
  std::int32_t* row_experts;

  [[nodiscard]] __device__ bool is_new_route() const { return resolution.plan.resolves; }
  [[nodiscard]] __device__ bool resolves() const {
    return is_new_route() && routing.part != Part::receive;
  }
  [[nodiscard]] __device__ Resolver resolver() const { return {group, routing, resolution}; }

  /// The `thread`th lane's of all this rank's choices.
  [[nodiscard]] __device__ Entry own_entry(unsigned thread) const {
    return {group.rank, routing.token_at(thread), routing.choice_at(thread)};
  }
  [[nodiscard]] __device__ float weight_of(Entry own) const {
    return weighted ? weights[own.token * routing.geometry.top_k + own.choice] : 0;
  }

  /// Whether a rank that sent `entry` has it, by the headers.
  [[nodiscard]] __device__ bool exists(Entry entry) const {
    return entry.source < group.size && routing.is_choice(entry.choice) &&
           entry.token < Meeting::ranks().tokens[entry.source];
  }
};

/// Where one chunk of a token lies.
struct Piece {
  __device__ Piece(const Parameters& p, Chunks chunks, unsigned chunk, unsigned chunk_bytes)
      : is_row(chunk < chunks.of_row),
        plane(p.planes[is_row ? 0 : 1]),
        offset((is_row ? chunk : chunk - chunks.of_row) * chunk_bytes),
        bytes(smaller(plane.bytes - offset, chunk_bytes)) {}

  [[nodiscard]] __device__ const std::byte* in_token(unsigned token) const {
    return plane.from + (token * plane.pitch + offset);
  }
  [[nodiscard]] __device__ std::byte* in_row(std::byte* rows, int row) const {
    return rows + offset + std::size_t{static_cast<unsigned>(row)} * plane.bytes;
  }
  [[nodiscard]] __device__ std::size_t in_scratch(const Routing& routing, int source,
                                                  unsigned token) const {
    return (source * routing.geometry.max_tokens + token) * routing.layout.slot_bytes +
           (plane.slot_offset + offset);
  }

  /// Stores `chunk` to the `row` of each of `lanes`, on this rank.
  template <class Chunk>
  __device__ __forceinline__ void store(const Chunk& chunk, int row, unsigned lanes) const {
#pragma unroll 1
    while (lanes != 0) chunk.store(in_row(plane.to, from_lane(row, take_lane(lanes))), bytes);
  }

  bool is_row;
  const Plane& plane;
  unsigned offset;
  unsigned bytes;
};

/// Stores what has come about each lane's `entry`, if it `exists`: to the route, and beside its
/// row.
__device__ __forceinline__ void keep(const Parameters& p, bool exists, Entry entry, Choice choice,
                                     float weight) {
  const Routing& routing = p.routing;
  if (exists && p.is_new_route()) routing.route.choices[routing.index_of(entry)] = choice;
  if (!p.weighted && p.row_experts == nullptr) return;
  const bool is_here = exists && choice.rank() == p.group.rank;
  if (!routing.geometry.flat) {
    if (is_here) p.row_weights[choice.row] = weight;
    return;
  }
  unsigned here = lanes_where(is_here) & routing.token_lanes(lane());
  const int first = take_lane(here);
  const unsigned index = from_lane(choice.row, first) * routing.geometry.top_k + entry.choice;
  if (!exists || first < 0) return;
  if (p.weighted) p.row_weights[index] = is_here ? weight : 0;
  if (p.row_experts != nullptr) p.row_experts[index] = is_here ? choice.expert() : -1;
}

/// Zeroes the rows that alignment leaves behind each expert.
inline __device__ __noinline__ void clear_padding(const Parameters& p, unsigned block) {
  const Geometry& geometry = p.routing.geometry;
  const unsigned* counts =
      p.resolves() ? p.resolver().counts() : as<unsigned>(p.routing.route.counts);
  const unsigned* offsets = counts + geometry.local_experts;
  const auto most = static_cast<unsigned>(geometry.alignment - 1);
#pragma unroll 1
  for (unsigned job = warp() * gridDim.x + block; job < geometry.local_experts * most;
       job += warps() * gridDim.x) {
    const unsigned expert = job / most;
    const unsigned row = offsets[expert] + counts[expert] + job % most;
    if (row >= offsets[expert + 1]) continue;
    if (p.weighted && lane() == 0) p.row_weights[row] = 0;
#pragma unroll 1
    for (unsigned chunk = 0; chunk < p.bulk_chunks.count.value; ++chunk) {
      const Piece piece(p, p.bulk_chunks, chunk, BulkChunk::kBytes);
      BulkChunk{}.store(piece.in_row(piece.plane.to, static_cast<int>(row)), piece.bytes);
    }
  }
}

}  // namespace symmem::experts::on_gpu::dispatching
