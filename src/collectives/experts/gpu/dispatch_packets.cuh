// A dispatch of few tokens, in packets, with one crossing and no fence. A token goes to a slot of
// its own on each of its ranks, and a *record* of each of its choices goes to every rank. What
// tells a receiver the token's rows depends on the layout:
//
//     flat       Each header has a bit for each token that comes, which is enough for the rows. The
//                records are one more item of their token, so no chunk waits for them.
//     by expert  The leader numbers the choices, and sends their records and the counts. A chunk's
//                rows follow from its token's records.
//
// Slots hold the counts, then the records, and from the far end the chunks.
#pragma once

#include <cstdint>

#include "collectives/experts/gpu/dispatch_operands.cuh"

namespace symmem::experts::on_gpu::dispatching {

class Packets {
 public:
  static constexpr unsigned kMaskBits = 32;

  // These need no session. Its constructor synchronises the block behind them.

  /// Touches no global memory.
  __device__ __forceinline__ static void clear_tables(const Parameters& p) {
    if (Session::peer() < p.group.size) tables().masks[Session::peer()] = 0;
    p.resolver().clear();
  }

  /// The chunk of this warp's first item.
  __device__ __forceinline__ static PacketChunk load_first(const Parameters& p, unsigned block) {
    const PacketJobs jobs = pushes(p, block);
    return jobs.exists(jobs.first()) ? load(p, jobs.first().item) : PacketChunk{};
  }

  /// Reads all this rank's choices, one in each thread.
  __device__ __forceinline__ static void read_choices(const Parameters& p) {
    const Routing& routing = p.routing;
    const Entry entry = p.own_entry(threadIdx.x);
    Choice choice;
    if (routing.token_at(threadIdx.x - lane()) < routing.tokens) {
      if (p.resolves()) {
        choice = p.resolver().choose(threadIdx.x, routing.tokens);
      } else if (is_own(p, entry)) {
        choice = routing.route.choices[routing.index_of(entry)];
      }
      // The route has not been checked yet.
      if (routing.geometry.flat && choice.leads() &&
          static_cast<unsigned>(choice.rank()) < routing.ranks.value)
        atomicOr(tables().masks + choice.rank(), 1U << entry.token);
    }
    choices()[threadIdx.x] = choice;
  }

  __device__ Packets(const Parameters& p, const Session& session) : p_(p), session_(session) {}

  /// What the header tells this thread's peer.
  [[nodiscard]] __device__ unsigned mask() const {
    return session_.has_peer() ? tables().masks[Session::peer()] : 0;
  }

  /// The leader fails the group if an expert is unknown, before its header lets a peer finish.
  [[nodiscard]] __device__ __forceinline__ bool check_experts() const {
    return session_.block() != 0 || !p_.resolves() ||
           Block::all(p_.resolver().is_known(session_, choices()[threadIdx.x], threadIdx.x));
  }

  /// `first` is from `load_first`.
  __device__ __forceinline__ void push(const PacketChunk& first, bool flat) const {
    if (session_.resumes()) return;  // A recalled block has pushed.
    if (session_.block() == 0 && !flat) push_records();
    pushes(p_, session_.block())
        .run(
            first, [&](Item item, unsigned) { return load(p_, item); },
            [&](Item item, unsigned, const PacketChunk& chunk) {
              push(item, chunk);
              return true;
            });
  }

  // These two are false if a wait is, or if the operands are too short.

  [[nodiscard]] __device__ __forceinline__ bool unpack_flat(unsigned longest) const {
    const unsigned rows = rows_before(p_.group.size);
    if (!holds_rows(session_, p_.routing, rows)) return false;
    if (session_.block() == 0 && p_.resolves()) describe_flat(rows, longest);
    return PacketJobs{session_.block(), longest, p_.packet_items}.run([&](Item item, unsigned) {
      return is_chunk(p_, item) ? unpack_flat(item) : keep_flat(item.token);
    });
  }

  /// The rows must have been laid out.
  [[nodiscard]] __device__ __forceinline__ bool unpack_by_expert(unsigned longest) const {
    return PacketJobs{session_.block(), longest, p_.packet_items, p_.routing.passes}.run(
        [&](Item item, unsigned pass) { return unpack_by_expert(item, pass); });
  }

 private:
  struct Record {
    Choice choice;
    float weight;
  };

  struct Tables {
    std::uint64_t choices[arch::kMaxThreads];
    unsigned masks[kMaxGpuRanks];  // By rank: the tokens that go there.
  };

  __device__ static Tables& tables() {
    __shared__ Tables shared;
    return shared;
  }
  __device__ static Choice* choices() { return as<Choice>(tables().choices); }

  __device__ static PacketJobs pushes(const Parameters& p, unsigned block) {
    return {block, p.routing.tokens, p.packet_items};
  }
  __device__ static bool is_chunk(const Parameters& p, Item item) {
    return item.chunk < p.packet_chunks.count.value;
  }
  __device__ static bool is_own(const Parameters& p, Entry entry) {
    return entry.token < p.routing.tokens && p.routing.is_choice(entry.choice);
  }
  __device__ static Piece piece_of(const Parameters& p, Item item) {
    return {p, p.packet_chunks, item.chunk, PacketChunk::kBytes};
  }

  __device__ __forceinline__ static PacketChunk load(const Parameters& p, Item item) {
    const Piece piece = piece_of(p, item);
    return PacketChunk::load(piece.in_token(item.token), is_chunk(p, item) ? piece.bytes : 0);
  }

  [[nodiscard]] __device__ unsigned record_slot(Entry entry) const {
    const unsigned token = entry.token * p_.group.size + entry.source;
    return p_.resolution.slots + token * p_.routing.geometry.top_k + entry.choice;
  }

  [[nodiscard]] __device__ unsigned chunk_slot(int source, Item item) const {
    const unsigned chunk = item.token * p_.packet_chunks.count.value + item.chunk;
    return kAllSlots - (chunk * p_.group.size + source + 1) * kChunkSlots;
  }

  /// Sends one of this rank's choices to every `step`th rank from `first` on.
  __device__ __forceinline__ void send_record(Entry entry, Choice choice, int first,
                                              int step) const {
    const auto words = bit_cast<Array<std::uint32_t, 2>>(choice);
    const Slot packet =
        Slot::of({{words[0], words[1], bit_cast<std::uint32_t>(p_.weight_of(entry))}},
                 session_.packet_flag());
#pragma unroll 1
    for (int peer = first; peer < p_.group.size; peer += step)
      arch::store_if(true, packet_slots(session_, peer) + record_slot(entry), packet);
  }

  /// Waits for the record of each lane's `entry`, if it `exists`.
  [[nodiscard]] __device__ __forceinline__ bool receive_record(Entry entry, bool exists,
                                                               Record& record) const {
    arch::PacketWords words;
    const bool arrived =
        receive_packet(session_, {record_slot(entry), exists ? entry.source : kNobody}, words);
    record = {bit_cast<Choice>(Array<std::uint32_t, 2>{{words[0], words[1]}}),
              bit_cast<float>(words[2])};
    return arrived;
  }

  /// For the leader, by expert.
  __device__ __forceinline__ void push_records() const {
    Choice choice = choices()[threadIdx.x];
    if (p_.resolves()) {
      choice = p_.resolver().number(choice, p_.routing.tokens << p_.routing.choice_bits);
      p_.resolver().send_counts(session_);
    }
    if (const Entry entry = p_.own_entry(threadIdx.x); is_own(p_, entry))
      send_record(entry, choice, 0, 1);
  }

  __device__ __forceinline__ void push(Item item, const PacketChunk& chunk) const {
    const Routing& routing = p_.routing;
    const Entry entry{p_.group.rank, item.token, routing.choice_at(lane())};
    Choice choice = choices()[(item.token << routing.choice_bits) + entry.choice];
    if (is_chunk(p_, item)) {
      Slot* slots = packet_slots(session_, choice.leads() ? choice.rank() : 0) +
                    chunk_slot(p_.group.rank, item);
      const unsigned bytes = piece_of(p_, item).bytes;
#pragma unroll 1
      for (unsigned leads = lanes_where(choice.leads()) & routing.token_lanes(0); leads != 0;)
        send_chunk(session_, from_lane(slots, take_lane(leads)), chunk, bytes);
    } else if (routing.is_choice(entry.choice)) {
      if (choice.rank() >= 0) choice.row = tokens_before(tables().masks[choice.rank()], item.token);
      send_record(entry, choice, static_cast<int>(routing.token_at(lane())),
                  static_cast<int>(routing.token_at(Warp::kSize)));
    }
  }

  /// Waits for the chunks of the `senders` among the lanes, each of which has a `source`, and calls
  /// `store(chunk, lane)` for each.
  template <class Store>
  [[nodiscard]] __device__ __forceinline__ bool for_each_chunk(Item item, int source,
                                                               unsigned senders,
                                                               Store store) const {
    const Inbox inbox{chunk_slot(source, item), source};
#pragma unroll 1
    while (senders != 0) {
      Array<int, kAbreast> lanes;
#pragma unroll
      for (int& sender : lanes.values) sender = take_lane(senders);
      Array<PacketChunk, kAbreast> chunks;
      if (!receive_chunks(session_, inbox, lanes, piece_of(p_, item).bytes, chunks)) return false;
#pragma unroll
      for (int index = 0; index < kAbreast; ++index) {
        if (lanes[index] >= 0) store(chunks[index], lanes[index]);
      }
    }
    return true;
  }

  __device__ static int tokens_before(unsigned mask, unsigned token) {
    return __popc(mask & ((1U << token) - 1));
  }

  /// The flat rows of the sources before this one.
  __device__ static unsigned rows_before(int source) {
    unsigned rows = 0;
#pragma unroll 4
    for (int rank = 0; rank < source; ++rank) rows += __popc(Meeting::ranks().masks[rank]);
    return rows;
  }

  /// Senders do not learn where their rows begin, so the route has them count from there.
  __device__ __forceinline__ void describe_flat(unsigned rows, unsigned longest) const {
    if (!session_.has_peer()) return;
    const RouteView& route = p_.routing.route;
    const int peer = Session::peer();
    const unsigned first = rows_before(peer);
    route.counts[peer] = __popc(Meeting::ranks().masks[peer]);
    route.offsets[peer] = static_cast<int>(first);
    if (peer == 0) route.offsets[p_.group.size] = static_cast<int>(rows);
    describe_route(session_, p_.routing, rows, longest, peer == p_.group.rank ? 0 : first);
  }

  [[nodiscard]] __device__ __forceinline__ bool unpack_flat(Item item) const {
    const Piece piece = piece_of(p_, item);
    unsigned rows = 0;
#pragma unroll 1
    for (int first = 0; first < p_.group.size; first += Warp::kSize) {
      const int source = first + static_cast<int>(lane());
      const unsigned mask = source < p_.group.size ? Meeting::ranks().masks[source] : 0;
      rows += running_sum(__popc(mask));
      std::byte* row =
          piece.in_row(piece.plane.to, static_cast<int>(rows) - __popc(mask >> item.token));
      const auto store = [&](const PacketChunk& chunk, int sender) {
        chunk.store(from_lane(row, sender), piece.bytes);
      };
      if (!for_each_chunk(item, source, lanes_where((mask >> item.token & 1) != 0), store))
        return false;
      rows = from_lane(rows, Warp::kSize - 1);
    }
    return true;
  }

  [[nodiscard]] __device__ __forceinline__ bool keep_flat(unsigned token) const {
#pragma unroll 1
    for (unsigned pass = 0; pass < p_.routing.passes.value; ++pass) {
      const Entry entry = p_.routing.entry_in_pass(token, pass);
      const bool exists = p_.exists(entry);
      const auto first = static_cast<int>(rows_before(exists ? entry.source : 0));
      Record record;
      if (!receive_record(entry, exists, record)) return false;
      if (record.choice.rank() == p_.group.rank) record.choice.row += first;
      keep(p_, exists, entry, record.choice, record.weight);
    }
    return true;
  }

  [[nodiscard]] __device__ __forceinline__ bool unpack_by_expert(Item item, unsigned pass) const {
    const Entry entry = p_.routing.entry_in_pass(item.token, pass);
    const bool exists = p_.exists(entry);
    Record record;
    if (!receive_record(entry, exists, record)) return false;
    const Choice choice =
        exists && p_.resolves() ? p_.resolver().place(record.choice, entry.source) : record.choice;
    if (item.chunk == 0) keep(p_, exists, entry, choice, record.weight);

    const Piece piece = piece_of(p_, item);
    const bool is_here = exists && choice.rank() == p_.group.rank;
    const unsigned rows = lanes_where(is_here);
    return for_each_chunk(item, entry.source, lanes_where(is_here && choice.leads()),
                          [&](const PacketChunk& chunk, int lead) {
                            piece.store(chunk, choice.row, rows & p_.routing.token_lanes(lead));
                          });
  }

  const Parameters& p_;
  const Session& session_;
};

}  // namespace symmem::experts::on_gpu::dispatching
