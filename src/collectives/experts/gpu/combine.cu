// Combine. Each token's own rank adds up its rows, so the order is that of the token's choices, or
// of their ranks, wherever the rows were. The route tells all ranks which way they get there:
//
//     few tokens      Experts' ranks push the rows in packets, while the leaders check the headers.
//     symmetric rows  After the headers, tokens' ranks read the rows in place. A barrier frees
//     them. otherwise       After the headers, experts' ranks store the rows to the tokens'
//     scratch, and
//                     a barrier follows. Where top-k rows a token are more than that holds, each
//                     round takes a slice of the columns, and another barrier frees the scratch.
//
// A send is the first round's stores, and its receive the rest, with headers for the first barrier.
// Values are always pushed, with the first chunk of their token.

#include <array>

#include <symmem/device/lanes.cuh>

#include "backend/gpu/by_float.hpp"
#include "collectives/experts/gpu/route.cuh"

namespace symmem::experts::on_gpu {
namespace combining {
namespace {

struct Parameters {
  GroupHandle group;
  Routing routing;
  Operand rows;
  std::byte* tokens;
  unsigned row_bytes;
  unsigned slice_bytes;  // Of a row in the scratch, in one round.
  Count packet_chunks;   // Of a row, as is the next.
  Count row_chunks;
  Count slice_chunks;
  bool has_values;
  const float* weights;
  const float* row_values;
  float* values;

  /// Any entry reads within the route. With no branch, several of these are in flight together.
  [[nodiscard]] __device__ Choice choice_at(Entry entry) const {
    const Geometry& geometry = routing.geometry;
    const Entry nearest{smaller(entry.source, geometry.ranks - 1),
                        smaller<unsigned>(entry.token, geometry.max_tokens - 1),
                        smaller<unsigned>(entry.choice, geometry.top_k - 1)};
    const Choice choice = routing.route.choices[routing.index_of(nearest)];
    return {choice.row, routing.is_choice(entry.choice) ? choice.bits : Choice{}.bits};
  }

  /// Among one rank's choices.
  [[nodiscard]] __device__ unsigned index_of(unsigned token, unsigned choice) const {
    return token * routing.geometry.top_k + choice;
  }

  [[nodiscard]] __device__ float value_of(Choice choice, unsigned index) const {
    return row_values[routing.geometry.flat ? index_of(choice.row, index) : choice.row];
  }

  [[nodiscard]] __device__ std::size_t offset_of(unsigned row, unsigned column) const {
    return std::size_t{row} * row_bytes + column;
  }
};

/// What a lane knows of one choice of one of this rank's tokens.
struct Term {
  __device__ static Term of(const Parameters& p, unsigned token) {
    const bool weighted =
        p.weights != nullptr && token < p.routing.tokens && p.routing.is_choice(lane());
    return {p.choice_at({p.group.rank, token, lane()}),
            weighted ? p.weights[p.index_of(token, lane())] : 1};
  }

  Choice choice;
  float weight;
};

/// One chunk of a token, in fp32.
template <class T, class Chunk>
class Sum {
 public:
  __device__ __forceinline__ void add(const Chunk& chunk, bool weighted, float weight) {
    Lanes terms = unpack<T>(chunk);
    if (weighted) {
#pragma unroll
      for (float& term : terms.values) term = __fmul_rn(term, weight);
    }
#pragma unroll
    for (int index = 0; index < kCount; ++index)
      sums_[index] = __fadd_rn(sums_[index], terms[index]);
  }

  [[nodiscard]] __device__ Chunk rounded() const { return pack<T, Chunk>(sums_); }

 private:
  static constexpr int kCount = kLanesIn<T, Chunk>;
  using Lanes = Array<float, kCount>;

  Lanes sums_{};
};

/// Adds up a chunk of a token, and stores its `bytes` to `to`. `fetch(lanes, chunks)` gets the
/// chunks of some lanes' terms, and may return false.
template <class T, class Chunk, class Fetch>
__device__ __forceinline__ bool add_up(const Parameters& p, const Term& term, std::byte* to,
                                       unsigned bytes, Fetch fetch) {
  constexpr unsigned kAdded = ~0U;
  const unsigned order = p.routing.geometry.flat ? term.choice.rank() * Warp::kSize : 0;
  unsigned key = p.routing.has_row(term.choice) ? order + lane() : kAdded;
  Sum<T, Chunk> sum;
#pragma unroll 1
  do {
    Array<int, kAbreast> lanes;
#pragma unroll
    for (int& next : lanes.values) {
      const unsigned least = __reduce_min_sync(~0U, key);
      next = least == kAdded ? -1 : static_cast<int>(least % Warp::kSize);
      if (key == least) key = kAdded;
    }
    Array<Chunk, kAbreast> chunks;
    if (!fetch(lanes, chunks)) return false;
#pragma unroll
    for (int index = 0; index < kAbreast; ++index) {
      if (lanes[index] >= 0)
        sum.add(chunks[index], p.weights != nullptr, from_lane(term.weight, lanes[index]));
    }
  } while (lanes_where(key != kAdded) != 0);
  sum.rounded().store(to, bytes);
  return true;
}

/// The first slots hold a value for each choice, and the last ones the chunks.
class Packets {
 public:
  /// What the route says of one lane's choice of a source's.
  struct Request {
    Choice choice;
    unsigned tokens;  // That source's.
  };

  /// What a warp reads for its first jobs. Those are within the storage, whatever it holds.
  struct First {
    Request request;
    Term term;
  };

  __device__ __forceinline__ static First load_first(const Parameters& p, unsigned block) {
    const PacketJobs::Job push = pushes(p, block, 0).first();
    return {Requests{p}(push.item, push.pass), Term::of(p, sums(p, block).first().item.token)};
  }

  __device__ Packets(const Parameters& p, const Session& session) : p_(p), session_(session) {}

  __device__ __forceinline__ void push(Request first, unsigned longest) const {
    pushes(p_, session_.block(), longest)
        .run(first, Requests{p_}, [&](Item item, unsigned pass, Request request) {
          push(item, p_.routing.entry_in_pass(item.token, pass), request);
          return true;
        });
  }

  /// False if a wait is.
  template <class T>
  [[nodiscard]] __device__ __forceinline__ bool receive(Term first) const {
    return sums(p_, session_.block()).run(first, Terms{p_}, [&](Item item, unsigned, Term term) {
      const unsigned index = p_.index_of(item.token, lane());
      if (p_.has_values && item.chunk == 0) {
        arch::PacketWords words;
        if (!receive_packet(session_, {index, term.choice.rank()}, words)) return false;
        if (p_.routing.is_choice(lane())) p_.values[index] = bit_cast<float>(words[0]);
      }
      const Inbox inbox{chunk_slot(index, item), term.choice.rank()};
      const unsigned bytes = bytes_of(item);
      std::byte* to = p_.tokens + p_.offset_of(item.token, item.chunk * PacketChunk::kBytes);
      return add_up<T, PacketChunk>(p_, term, to, bytes, [&](const auto& lanes, auto& chunks) {
        return receive_chunks(session_, inbox, lanes, bytes, chunks);
      });
    });
  }

 private:
  struct Requests {
    const Parameters& p;

    __device__ Request operator()(Item item, unsigned pass) const {
      const Entry entry = p.routing.entry_in_pass(item.token, pass);
      const unsigned tokens = p.routing.route.tokens[smaller(entry.source, p.group.size - 1)];
      return {p.choice_at(entry), entry.source < p.group.size ? tokens : 0};
    }
  };

  struct Terms {
    const Parameters& p;

    __device__ Term operator()(Item item, unsigned /*pass*/) const {
      return Term::of(p, item.token);
    }
  };

  __device__ static PacketJobs pushes(const Parameters& p, unsigned block, unsigned longest) {
    return {block, longest, p.packet_chunks, p.routing.passes};
  }
  __device__ static PacketJobs sums(const Parameters& p, unsigned block) {
    return {block, p.routing.tokens, p.packet_chunks};
  }

  [[nodiscard]] __device__ unsigned bytes_of(Item item) const {
    return smaller(p_.row_bytes - item.chunk * PacketChunk::kBytes, PacketChunk::kBytes);
  }

  [[nodiscard]] __device__ unsigned chunk_slot(unsigned index, Item item) const {
    return kAllSlots - (index * p_.packet_chunks.value + item.chunk + 1) * kChunkSlots;
  }

  __device__ __forceinline__ void push(Item item, Entry entry, Request request) const {
    const Choice choice = request.choice;
    const bool is_here = item.token < request.tokens && choice.rank() == p_.group.rank;
    const unsigned index = p_.index_of(item.token, entry.choice);
    Slot* slots = packet_slots(session_, is_here ? entry.source : 0);
    if (p_.has_values && item.chunk == 0 && is_here) {
      const auto value = bit_cast<std::uint32_t>(p_.value_of(choice, entry.choice));
      arch::store_if(true, slots + index, Slot::of({{value}}, session_.packet_flag()));
    }

    slots += chunk_slot(index, item);
    const unsigned bytes = bytes_of(item);
#pragma unroll 1
    for (unsigned rows = lanes_where(is_here && p_.routing.has_row(choice)); rows != 0;) {
      Array<int, kAbreast> lanes;
      Array<PacketChunk, kAbreast> chunks{};
#pragma unroll
      for (int at = 0; at < kAbreast; ++at) {
        lanes[at] = take_lane(rows);
        if (lanes[at] < 0) continue;
        const unsigned row = from_lane(choice.row, lanes[at]);
        chunks[at] = PacketChunk::load(
            p_.rows.data + p_.offset_of(row, item.chunk * PacketChunk::kBytes), bytes);
      }
#pragma unroll
      for (int at = 0; at < kAbreast; ++at) {
        if (lanes[at] >= 0) send_chunk(session_, from_lane(slots, lanes[at]), chunks[at], bytes);
      }
    }
  }

  const Parameters& p_;
  const Session& session_;
};

/// In place, one round takes whole rows. Every round has the same items, so that a place in the
/// scratch belongs to one block throughout.
class Bulk {
 public:
  __device__ Bulk(const Parameters& p, const Session& session, bool in_place)
      : p_(p),
        session_(session),
        in_place_(in_place),
        width_(in_place ? p.row_bytes : p.slice_bytes),
        chunks_(in_place ? p.row_chunks : p.slice_chunks) {}

  template <class T>
  [[nodiscard]] __device__ __forceinline__ bool run(SessionBarrier& barrier,
                                                    unsigned longest) const {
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
      add<T>(start);
    }
    return !in_place_ || barrier.release_operands();
  }

 private:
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

  template <class T>
  __device__ __forceinline__ void add(unsigned start) const {
    const Share share = p_.routing.share(session_.block(), p_.routing.tokens, chunks_);
    const auto term_at = [&](unsigned index) {
      return index < share.end ? Term::of(p_, index / chunks_) : Term{};
    };
    Term next = term_at(share.first + warp());
#pragma unroll 1
    for (unsigned index = share.first + warp(); index < share.end; index += warps()) {
      const Item item(index, chunks_);
      const Term term = next;
      if (takes_values(start, item)) copy_values(item.token, term.choice);
      const unsigned column = start + item.chunk * BulkChunk::kBytes;
      const unsigned bytes = bytes_of(start, item);
      const std::byte* from = source_of(item, term.choice, column);
      const auto fetch = [&](const auto& lanes, auto& chunks) {
#pragma unroll
        for (int at = 0; at < kAbreast; ++at)
          chunks[at] = BulkChunk::load_whole(from_lane(from, lanes[at]), lanes[at] < 0 ? 0 : bytes);
        next = term_at(index + warps());  // In flight with the rows.
        return true;
      };
      add_up<T, BulkChunk>(p_, term, p_.tokens + p_.offset_of(item.token, column), bytes, fetch);
    }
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

template <class T, bool kOnlyPackets>
__device__ __forceinline__ bool run_block(const Parameters& p, const Session& session,
                                          const Resolved& route, const Packets::First& first) {
  const Routing& routing = p.routing;
  const unsigned longest = route.head.longest;
  if (!suits_route(session, routing, route.head, /*combines=*/true)) return false;
  const bool is_whole = routing.part == Part::whole;
  if (kOnlyPackets || (is_whole && longest <= routing.short_tokens)) {
    const Packets packets(p, session);
    if (!session.resumes()) packets.push(first.request, longest);  // A recalled block has pushed.
    if (session.block() != 0) {
      session.release_stream();
    } else if (!Meeting(session, routing, p.rows, p.row_bytes, route).receive()) {
      return false;
    }
    jitter(p.group);
    return packets.receive<T>(first.term);
  }
  Meeting meeting(session, routing, p.rows, p.row_bytes, route);
  SessionBarrier barrier(session);
  if (!meeting.receive()) return false;
  return Bulk(p, session, is_whole && meeting.rows_are_shared()).run<T>(barrier, longest);
}

/// As `run_collective`, but the first loads overlap opening the session.
template <class T, bool kOnlyPackets>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    combine_rows(const __grid_constant__ Parameters p) {
  Resolved route;
  Packets::First first;
  const auto load_first = [&](unsigned block) {
    route = Resolved::load(p.routing);
    first = Packets::load_first(p, block);
  };
  Session session(p.group, [&] { load_first(blockIdx.x); });
  if (!session) return;
#pragma unroll 1
  while (session.close(run_block<T, kOnlyPackets>(p, session, route, first)))
    load_first(session.block());
}

/// The most of each row that the scratch holds, if a token has `terms` of them.
std::size_t slice_bytes(const Routing& routing, std::size_t row_bytes, std::size_t terms) {
  const std::size_t room = routing.geometry.ranks * routing.layout.slot_bytes / terms;
  const std::size_t unit = room < kKiB ? kVectorBytes : arch::kLineBytes;
  const std::size_t rounds = divide_up(row_bytes, larger(round_down(room, unit), unit));
  return round_up(divide_up(row_bytes, rounds), unit);
}

}  // namespace
}  // namespace combining

Protocol<Combine> load_combine(const GpuRouter& router) {
  using namespace combining;
  const gpu::ByFloat<std::array<gpu::Kernel, 2>> kernels([&]<class T>(T /*element*/) {
    return std::array{router.launcher.load_dependent(&combine_rows<T, false>),
                      router.launcher.load_dependent(&combine_rows<T, true>)};
  });
  return [=](const backend::Collective& call, const RoutePlan& route, const Combine& plan,
             Part part) {
    const Geometry& geometry = router.geometry;
    const std::size_t terms = geometry.flat ? geometry.ranks : geometry.top_k;
    const std::size_t chunks = divide_up(plan.row_bytes, PacketChunk::kBytes);
    Routing routing(router, call, route, plan.capacity, chunks, part);
    routing.short_tokens =
        Routing::most_short(router, kAllSlots, geometry.top_k * (1 + chunks * kChunkSlots),
                            plan.row_bytes * terms / geometry.ranks);
    const std::size_t slice = slice_bytes(routing, plan.row_bytes, terms);
    const Parameters p{.group = {},
                       .routing = routing,
                       .rows = call.input,
                       .tokens = call.output.data,
                       .row_bytes = static_cast<unsigned>(plan.row_bytes),
                       .slice_bytes = static_cast<unsigned>(slice),
                       .packet_chunks = chunks,
                       .row_chunks = divide_up(plan.row_bytes, BulkChunk::kBytes),
                       .slice_chunks = divide_up(slice, BulkChunk::kBytes),
                       .has_values = plan.has_values,
                       .weights = plan.weights,
                       .row_values = plan.row_values,
                       .values = plan.values};
    router.launcher.launch(kernels[call.signature.type][routing.takes_only_packets() ? 1 : 0],
                           routing.grid(router), call, p, routing.expected_bytes(plan.row_bytes));
  };
}

}  // namespace symmem::experts::on_gpu
