// A dispatch in bulk, once the headers are in:
//
//     sender's block b                                 receiver's block b
//     a new route's choices, and weights        ---->  its scratch
//     each token, once for each of its ranks    ---->  its first row there if the rows are
//                                                      symmetric, and otherwise a slot of the
//                                                      scratch, where scales always go
//     barrier                                   <--->  barrier
//                                                      copies each token to the rows that lack it
//
// A send ends before the barrier, and its receive begins behind it. Two blocks that share a token
// both store its choices, with the same values.
#pragma once

#include <symmem/device/access.cuh>
#include "collectives/experts/gpu/dispatch_operands.cuh"

namespace symmem::experts::on_gpu::dispatching {

class Bulk {
 public:
  /// What `count` needs first. It needs no session.
  __device__ __forceinline__ static Resolver::Ids load_ids(const Parameters& p) {
    return p.resolver().load_ids(0, p.routing.tokens);
  }

  /// Starts to resolve a route, before the headers or after. The leader counts all the tokens for
  /// its peers, and every block numbers its `first` choices. False if an expert is unknown.
  [[nodiscard]] __device__ __forceinline__ static bool count(const Parameters& p,
                                                             const Session& session,
                                                             Resolver::Ids ids, Choice& first) {
    const Resolver resolver = p.resolver();
    const bool leads = session.block() == 0;
    const Count chunks = p.bulk_chunks.count;
    const Share tokens = p.routing.share(session.block(), p.routing.tokens, chunks).tokens(chunks);
    if (!resolver.count(session, leads ? p.routing.tokens : tokens.first, ids)) return false;
    if (leads) {
      resolver.send_counts(session);
      resolver.clear();
    }
    const unsigned entry = tokens.first << p.routing.choice_bits;
    first = resolver.number(resolver.choose(entry + threadIdx.x, tokens.end),
                            (tokens.end << p.routing.choice_bits) - entry);
    return true;
  }

  __device__ Bulk(const Parameters& p, const Session& session, bool rows_are_shared)
      : p_(p),
        session_(session),
        in_place_(p.routing.part == Part::receive
                      ? p.routing.sent().kind == Sent::Kind::dispatch_in_place
                      : rows_are_shared) {}

  /// `first` is what `count` gave. False if a wait is.
  [[nodiscard]] __device__ __forceinline__ bool run(unsigned longest, Choice first) const {
    const Part part = p_.routing.part;
    forget_send(p_.routing);
    SessionBarrier barrier(session_);
    if (part != Part::receive) {
      const Share share = p_.routing.share(session_.block(), p_.routing.tokens, chunks());
      if (p_.is_new_route() || p_.weighted) push_choices(share.tokens(chunks()), first);
      if (p_.planes[0].bytes != 0) push_tokens(share);
      session_.flush_packets();
    }
    if (part == Part::send)
      return end_send(session_, p_.routing,
                      in_place_ ? Sent::Kind::dispatch_in_place : Sent::Kind::dispatch);
    if (part == Part::whole && !barrier.arrive_and_wait(std::memory_order_acq_rel)) return false;

    if (p_.is_new_route() || p_.weighted || p_.row_experts != nullptr) keep_choices(longest);
    const bool rows_are_done = in_place_ && p_.routing.geometry.flat;
    if (p_.planes[1].bytes != 0 || (p_.planes[0].bytes != 0 && !rows_are_done)) unpack(longest);
    return true;
  }

 private:
  [[nodiscard]] __device__ Count chunks() const { return p_.bulk_chunks.count; }

  [[nodiscard]] __device__ const Choice* all_choices() const {
    const Routing& routing = p_.routing;
    return global(p_.is_new_route() ? as<Choice>(routing.own_scratch + routing.layout.choices)
                                    : routing.route.choices);
  }

  [[nodiscard]] __device__ Choice choice_at(Entry entry) const {
    return p_.routing.is_choice(entry.choice) ? all_choices()[p_.routing.index_of(entry)]
                                              : Choice{};
  }

  /// A new route's go to every rank, this one too. A weight goes to its expert's.
  __device__ __forceinline__ void push_choices(Share tokens, Choice choice) const {
    const Routing& routing = p_.routing;
    const Resolver resolver = p_.resolver();
    const unsigned begin = tokens.first << routing.choice_bits;
    const unsigned end = tokens.end << routing.choice_bits;
#pragma unroll 1
    for (unsigned first = begin; first < end; first += blockDim.x) {
      const Entry entry = p_.own_entry(first + threadIdx.x);
      const bool exists = entry.token < tokens.end && routing.is_choice(entry.choice);
      const unsigned index = routing.index_of(entry);
      if (p_.is_new_route()) {
        if (first != begin)
          choice = resolver.number(resolver.choose(first + threadIdx.x, tokens.end), end - first);
        choice = resolver.place(choice, p_.group.rank);
#pragma unroll 2
        for (int peer = 0; exists && peer < p_.group.size; ++peer)
          as<Choice>(routing.scratch[peer] + routing.layout.choices)[index] = choice;
      } else {
        choice = exists ? choice_at(entry) : Choice{};
      }
      if (p_.weighted && choice.rank() >= 0)
        as<float>(routing.scratch[choice.rank()] + routing.layout.weights)[index] =
            p_.weight_of(entry);
    }
    Block::sync();
  }

  __device__ __forceinline__ void push_tokens(Share share) const {
    struct Fetched {
      Choice choice;
      BulkChunk chunk;
    };
    const auto fetch = [&](Item item) {
      const Piece piece(p_, p_.bulk_chunks, item.chunk, BulkChunk::kBytes);
      return Fetched{choice_at({p_.group.rank, item.token, lane()}),
                     BulkChunk::load(piece.in_token(item.token), piece.bytes)};
    };
    share.for_each_item(chunks(), fetch, [&](Item item, const Fetched& fetched) {
      const Piece piece(p_, p_.bulk_chunks, item.chunk, BulkChunk::kBytes);
      const Choice choice = fetched.choice;
      const Ranks& ranks = Meeting::ranks();
      std::byte* to = nullptr;
      if (choice.leads() && !(in_place_ && piece.is_row)) {
        to = p_.routing.scratch[choice.rank()] +
             piece.in_scratch(p_.routing, p_.group.rank, item.token);
      } else if (choice.leads() &&
                 static_cast<unsigned>(choice.row) < ranks.capacities[choice.rank()]) {
        to = piece.in_row(ranks.rows[choice.rank()], choice.row);  // A rank with no room fails.
      }
#pragma unroll 1
      for (unsigned lanes = lanes_where(to != nullptr); lanes != 0;)
        fetched.chunk.store_whole(from_lane(to, take_lane(lanes)), piece.bytes);
    });
  }

  /// A turn is `kAbreast` warps' worth of one source's choices.
  __device__ __forceinline__ void keep_choices(unsigned longest) const {
    constexpr unsigned kTurn = kAbreast * Warp::kSize;
    const Routing& routing = p_.routing;
    const float* all_weights = as<float>(routing.own_scratch + routing.layout.weights);
    const unsigned most_tokens = longest / routing.blocks + 2;
    const unsigned turns = ((most_tokens << routing.choice_bits) + kTurn - 1) / kTurn;
    for_each_turn(routing.ranks, turns, [&](int source, unsigned turn) {
      const Share tokens =
          routing.share(session_.block(), Meeting::ranks().tokens[source], chunks())
              .tokens(chunks());
      const auto entry_at = [&](int step) {
        const unsigned thread = turn * kTurn + step * Warp::kSize + lane();
        return Entry{source, tokens.first + routing.token_at(thread), routing.choice_at(lane())};
      };
      const auto exists = [&](Entry entry) {
        return entry.token < tokens.end && routing.is_choice(entry.choice);
      };
      Array<std::uint64_t, kAbreast> choices;
      Array<std::uint32_t, kAbreast> weights;
#pragma unroll
      for (int step = 0; step < kAbreast; ++step) {
        const Entry entry = entry_at(step);
        const unsigned index = routing.index_of(entry);
        choices[step] = device::load_if(exists(entry), as<std::uint64_t>(all_choices() + index));
        weights[step] =
            device::load_if(exists(entry) && p_.weighted, as<std::uint32_t>(all_weights + index));
      }
#pragma unroll
      for (int step = 0; step < kAbreast; ++step) {
        const Entry entry = entry_at(step);
        if (lanes_where(exists(entry)) == 0) break;
        keep(p_, exists(entry), entry, bit_cast<Choice>(choices[step]),
             bit_cast<float>(weights[step]));
      }
    });
  }

  __device__ __forceinline__ void unpack(unsigned longest) const {
    const Routing& routing = p_.routing;
    for_each_source_item(session_, routing, longest, chunks(), [&](int source, Item item) {
      const Choice choice = choice_at({source, item.token, lane()});
      const Piece piece(p_, p_.bulk_chunks, item.chunk, BulkChunk::kBytes);
      const bool has_landed = in_place_ && piece.is_row;
      unsigned rows = lanes_where(choice.rank() == p_.group.rank && routing.has_row(choice));
      const std::byte* from =
          has_landed ? piece.in_row(piece.plane.to, from_lane(choice.row, take_lane(rows)))
                     : routing.own_scratch + piece.in_scratch(routing, source, item.token);
      if (rows != 0) piece.store(BulkChunk::load_whole(from, piece.bytes), choice.row, rows);
    });
  }

  const Parameters& p_;
  const Session& session_;
  bool in_place_;
};

}  // namespace symmem::experts::on_gpu::dispatching
