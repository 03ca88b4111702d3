// A combine in bulk, once the headers are in:
//
//     symmetric rows  Tokens' ranks read the rows in place, and a barrier frees them.
//     other rows      Experts' ranks store them to the tokens' scratch, and a barrier follows.
//                     Where that cannot hold top-k rows a token, each round takes a slice of the
//                     columns, and another barrier frees the scratch.
//
// A send is the first round's stores, and its receive the rest, with headers for the first barrier.
#pragma once

#include <cstddef>
#include <cstdint>

#include "collectives/experts/gpu/combine_operands.cuh"

namespace symmem::experts::on_gpu::combining {

/// In place, one round takes whole rows. Every round has the same items, so that a place in the
/// scratch belongs to one block throughout.
class Bulk {
 public:
  /// Of this warp's first item, if a round takes whole rows. It can be read before the headers.
  __device__ static Term load_first(const Parameters& p, unsigned block) {
    const Share share = p.routing.share(block, p.routing.tokens, p.row_chunks);
    return Term::of(p, (share.first + warp()) / p.row_chunks);
  }

  __device__ Bulk(const Parameters& p, const Session& session, bool in_place)
      : p_(p),
        session_(session),
        in_place_(in_place),
        width_(in_place ? p.row_bytes : p.slice_bytes),
        chunks_(in_place ? p.row_chunks : p.slice_chunks) {}

  template <class T>
  [[nodiscard]] __device__ __forceinline__ bool run(SessionBarrier& barrier, unsigned longest,
                                                    Term first) const {
    const Part part = p_.routing.part;
    forget_send(p_.routing);
#pragma unroll 1
    for (unsigned start = 0; start < p_.row_bytes; start += width_) {
      if (start != 0 && !barrier.arrive_and_wait(kDoneReading)) return false;
      if ((!in_place_ || p_.has_values) && (start != 0 || part != Part::receive)) {
        push(start, longest);
        if (part == Part::send) return end_send(session_, p_.routing, Sent::Kind::combine);
        if (!barrier.arrive_and_wait(std::memory_order_acq_rel)) return false;
      }
      add<T>(start, first);
    }
    return !in_place_ || barrier.release_operands();
  }

 private:
  using HalfChunk = Chunk<2>;

  /// What a chunk has of the round that begins at `start`.
  [[nodiscard]] __device__ unsigned bytes_of(unsigned start, Item item) const {
    const unsigned width = smaller(width_, p_.row_bytes - start);
    return smaller(width - smaller(width, item.chunk * BulkChunk::kBytes), BulkChunk::kBytes);
  }

  /// Where the row of a token's `index`th choice lies in the scratch of the token's rank.
  [[nodiscard]] __device__ std::size_t in_scratch(Item item, Choice choice, unsigned index) const {
    const unsigned slot = p_.routing.geometry.flat ? item.token * p_.group.size + choice.rank()
                                                   : p_.index_of(item.token, index);
    return std::size_t{slot} * width_ + item.chunk * BulkChunk::kBytes;
  }

  [[nodiscard]] __device__ bool takes_values(unsigned start, Item item) const {
    return p_.has_values && start == 0 && item.chunk == 0;
  }

  __device__ __forceinline__ void push(unsigned start, unsigned longest) const {
    const Routing& routing = p_.routing;
    for_each_source_item(session_, routing, longest, chunks_, [&](int source, Item item) {
      if (in_place_ && item.chunk != 0) return;
      const Choice choice = p_.choice_at({source, item.token, lane()});
      const bool is_here = choice.rank() == p_.group.rank;
      std::byte* scratch = global(routing.scratch[source]);
      if (is_here && takes_values(start, item)) {
        as<float>(scratch + routing.layout.weights)[p_.index_of(item.token, lane())] =
            p_.value_of(choice, lane());
      }
      if (in_place_) return;
      const unsigned bytes = bytes_of(start, item);
      std::byte* to = scratch + in_scratch(item, choice, lane());
#pragma unroll 1
      for (unsigned rows = lanes_where(is_here && p_.routing.has_row(choice)); rows != 0;) {
        const int next = take_lane(rows);
        const std::size_t from =
            p_.offset_of(from_lane(choice.row, next), start + item.chunk * BulkChunk::kBytes);
        BulkChunk::load(p_.rows.data + from, bytes).store_whole(from_lane(to, next), bytes);
      }
    });
  }

  /// A lane has up to 16 vectors in flight: of a whole chunk if the terms are few, or else of half.
  template <class T>
  __device__ __forceinline__ void add(unsigned start, Term first) const {
    const Share share = p_.routing.share(session_.block(), p_.routing.tokens, chunks_);
    unsigned index = share.first + warp();
    Term next = chunks_.value == p_.row_chunks.value ? first : Term::of(p_, index / chunks_);
#pragma unroll 1
    for (; index < share.end; index += warps()) {
      const Item item(index, chunks_);
      const Term term = next;
      next = Term::of(p_, (index + warps()) / chunks_);
      if (takes_values(start, item)) copy_values(item.token, term.choice);
      const unsigned column = start + item.chunk * BulkChunk::kBytes;
      const unsigned bytes = bytes_of(start, item);
      const std::byte* from = source_of(item, term.choice, column);
      std::byte* to = p_.tokens + p_.offset_of(item.token, column);
      if (__popc(lanes_where(p_.routing.has_row(term.choice))) <= kAbreast) {
        Sum<T, BulkChunk> sum(p_, term);
        add_next<kAbreast>(sum, from, bytes);
        sum.rounded().store(to, bytes);
        continue;
      }
#pragma unroll 1
      for (unsigned at = 0; at < bytes; at += HalfChunk::kBytes) {
        const unsigned left = smaller(bytes - at, HalfChunk::kBytes);
        Sum<T, HalfChunk> sum(p_, term);
#pragma unroll 1
        do add_next<2 * kAbreast>(sum, from + at, left);
        while (!sum.is_complete());
        sum.rounded().store(to + at, left);
      }
    }
  }

  template <int kTerms, class T, class Chunk>
  __device__ __forceinline__ static void add_next(Sum<T, Chunk>& sum, const std::byte* from,
                                                  unsigned bytes) {
    const auto batch = sum.template take<kTerms>();
    Array<const std::byte*, kTerms> rows;
#pragma unroll
    for (int at = 0; at < kTerms; ++at) rows[at] = from_lane(from, batch.lanes[at]);
    Array<Chunk, kTerms> chunks;
#pragma unroll
    for (int at = 0; at < kTerms; ++at)
      chunks[at] = Chunk::load_whole(rows[at], batch.lanes[at] < 0 ? 0 : bytes);
    sum.add(batch, chunks);
  }

  /// Where this lane's `choice` has the item.
  [[nodiscard]] __device__ const std::byte* source_of(Item item, Choice choice,
                                                      unsigned column) const {
    if (choice.rank() < 0) return nullptr;
    return in_place_ ? Meeting::ranks().rows[choice.rank()] + p_.offset_of(choice.row, column)
                     : p_.routing.own_scratch + in_scratch(item, choice, lane());
  }

  __device__ void copy_values(unsigned token, Choice choice) const {
    const Routing& routing = p_.routing;
    if (!routing.is_choice(lane())) return;
    const unsigned index = p_.index_of(token, lane());
    p_.values[index] =
        choice.rank() >= 0 ? as<float>(routing.own_scratch + routing.layout.weights)[index] : 0;
  }

  const Parameters& p_;
  const Session& session_;
  bool in_place_;
  unsigned width_;  // The bytes of a row that a round takes.
  Count chunks_;
};

}  // namespace symmem::experts::on_gpu::combining
