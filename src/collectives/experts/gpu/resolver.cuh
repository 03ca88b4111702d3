// Gives each choice its row, with one crossing and no atomics between blocks or ranks.
//
// A *bucket* is one rank's expert, or in the flat layout one rank. A choice's row is
//
//     the rows of that rank's earlier buckets + those of earlier sources in this bucket
//                                             + those of this source's earlier choices in it
//
// The leader counts its rank's choices, and sends every bucket's count to every rank in packets.
// Each block adds those up for the first two terms. For the last, it counts the tokens before its
// own by itself, since it may not wait for the blocks that have them.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/access.cuh>
#include "collectives/experts/gpu/route.cuh"

namespace symmem::experts::on_gpu {

/// What a route is resolved from.
struct Resolution {
  Resolution(const GpuRouter& router, const RoutePlan& route_plan)
      : plan(route_plan),
        map(router.map),
        local_experts(router.geometry.local_experts),
        rank_buckets(router.geometry.flat ? 1 : router.geometry.local_experts),
        buckets(rank_buckets * router.geometry.ranks),
        slots(buckets * router.geometry.ranks) {}

  /// The dynamic shared memory of a `Resolver`.
  [[nodiscard]] int shared_bytes() const {
    return static_cast<int>((3 * buckets + 2 * rank_buckets + 3) * sizeof(unsigned));
  }

  RoutePlan plan;
  Map map;
  Count local_experts;
  unsigned rank_buckets;
  unsigned buckets;
  unsigned slots;  // The first packet slots hold the counts, by source and bucket.
};

/// All of a block's threads call each member, unless it says otherwise.
class Resolver {
 public:
  __device__ Resolver(const GroupHandle& group, const Routing& routing, const Resolution& from)
      : group_(group), routing_(routing), from_(from) {}

  /// The choice of the `entry`th lane of all this rank's, with no row yet. There is none from token
  /// `end` on. Whole warps call it.
  [[nodiscard]] __device__ __forceinline__ Choice choose(unsigned entry, unsigned end) const {
    const unsigned token = routing_.token_at(entry);
    const bool exists = token < end && routing_.is_choice(routing_.choice_at(entry));
    return choice_of(slot_of(expert_of(load_id(exists, id_index(entry))), token));
  }

  /// Fails the group if this thread's `choice` is of an unknown expert, and then returns false.
  [[nodiscard]] __device__ bool is_known(const Session& session, Choice choice,
                                         unsigned entry) const {
    if (choice.rank() != kUnknown) return true;
    report_unknown(session, id_index(entry));
    return false;
  }

  /// Starts the tallies from 0.
  __device__ void clear() const {
    Block::sync();
#pragma unroll 1
    for (unsigned bucket = threadIdx.x; bucket < from_.buckets; bucket += blockDim.x)
      tallies()[bucket] = 0;
    Block::sync();
  }

  /// An id as it was loaded. Anything that is made of it would wait for the load.
  struct Id {
    std::uint32_t low;
    std::uint32_t high;
    bool exists;
  };
  using Ids = Array<Id, kAbreast>;

  /// This thread's ids among the first `tokens`, from the `first`th lane of all this rank's on.
  [[nodiscard]] __device__ __forceinline__ Ids load_ids(unsigned first, unsigned tokens) const {
    const unsigned entry = first + threadIdx.x;
    const unsigned end =
        routing_.is_choice(routing_.choice_at(entry)) ? tokens << routing_.choice_bits : 0;
    const unsigned index = id_index(entry);
    const unsigned stride = routing_.token_at(blockDim.x) * routing_.geometry.top_k;
    Ids ids;
#pragma unroll
    for (int step = 0; step < kAbreast; ++step)
      ids[step] = load_id(entry + step * blockDim.x < end, index + step * stride);
    return ids;
  }

  /// Makes the tallies those of the first `tokens`, given `load_ids` from 0 of those or more. False
  /// if one has an unknown expert. With no branch between them, a thread's steps overlap.
  [[nodiscard]] __device__ __forceinline__ bool count(const Session& session, unsigned tokens,
                                                      Ids ids) const {
    const unsigned end = tokens << routing_.choice_bits;
    const bool flat = routing_.geometry.flat;
    const bool has_replicas =
        from_.map.first[routing_.geometry.experts] != routing_.geometry.experts;
    const unsigned earlier_lanes = routing_.token_lanes(lane()) & ((1U << lane()) - 1);
    unsigned unknown = ~0U;
    clear();
#pragma unroll 1
    for (unsigned first = 0; first < end; first += kAbreast * blockDim.x) {
      const auto entry_at = [&](int step) { return first + step * blockDim.x + threadIdx.x; };
      Array<int, kAbreast> experts;
      Array<int, kAbreast> buckets;
#pragma unroll
      for (int step = 0; step < kAbreast; ++step) {
        experts[step] = entry_at(step) < end ? expert_of(ids[step]) : kNone;
        buckets[step] = from_.map.slots[larger(experts[step], 0)];
        unknown = smaller(unknown, experts[step] == kUnknown ? entry_at(step) : ~0U);
      }
      if (const unsigned next = first + kAbreast * blockDim.x; next < end)
        ids = load_ids(next, tokens);
      if (has_replicas) {
#pragma unroll
        for (int step = 0; step < kAbreast; ++step)
          buckets[step] = replica_of(larger(experts[step], 0), routing_.token_at(entry_at(step)));
      }
      if (flat) {
#pragma unroll
        for (int step = 0; step < kAbreast; ++step) {
          buckets[step] =
              experts[step] < 0 ? kNone : static_cast<int>(buckets[step] / from_.local_experts);
          if ((Warp::match(buckets[step]) & earlier_lanes) != 0) experts[step] = kNone;
        }
      }
#pragma unroll
      for (int step = 0; step < kAbreast; ++step)
        atomicAdd(tallies() + (experts[step] < 0 ? from_.buckets : buckets[step]), 1);
    }
    if (unknown != ~0U) report_unknown(session, id_index(unknown));
    return Block::all(unknown == ~0U);
  }

  /// Gives the next choices, which lie in the first `threads`, their places among this source's in
  /// their buckets, and adds them to the tallies.
  [[nodiscard]] __device__ __forceinline__ Choice number(Choice choice, unsigned threads) const {
    const bool exists = choice.rank() >= 0;
    const unsigned bucket = exists ? bucket_of(choice) : ~0U;
    const unsigned fellows = Warp::match(bucket) & lanes_where(routing_.has_row(choice));
    // In the flat layout, a token's choices of one rank share a row.
    const unsigned first_lane = lane() - (routing_.geometry.flat ? routing_.choice_at(lane()) : 0);
    choice.row = __popc(fellows & ((1U << first_lane) - 1));
#pragma unroll 1
    for (unsigned turn = 0; turn * Warp::kSize < smaller(threads, blockDim.x); ++turn) {
      if (turn == warp()) {
        const unsigned tally = exists ? tallies()[bucket] : 0;
        Warp::sync();
        if (routing_.has_row(choice) && choice.row == 0)
          tallies()[bucket] = tally + __popc(fellows);
        choice.row += static_cast<int>(tally);
      }
      Block::sync();
    }
    return choice;
  }

  /// For the leader, whose tallies are those of all its tokens.
  __device__ __forceinline__ void send_counts(const Session& session) const {
#pragma unroll 1
    for (int peer = static_cast<int>(warp()); peer < group_.size; peer += warps()) {
      Slot* slots = packet_slots(session, peer) + group_.rank * from_.buckets;
#pragma unroll 2
      for (unsigned bucket = lane(); bucket < from_.buckets; bucket += Warp::kSize)
        arch::store_if(true, slots + bucket,
                       Slot::of({{tallies()[bucket]}}, session.packet_flag()));
    }
  }

  /// Waits for all ranks' counts, and lays out every rank's rows. False if a wait is, or if this
  /// rank's operands are too short.
  [[nodiscard]] __device__ __forceinline__ bool lay_out(const Session& session) const {
    bool ok = true;
#pragma unroll 1
    for (int rank = static_cast<int>(warp()); ok && rank < group_.size; rank += warps())
      ok = routing_.geometry.flat ? lay_out_flat(session, rank) : lay_out_by_expert(session, rank);
    return Block::all(ok) && holds_rows(session, routing_, rows());
  }

  // The rest need that layout.

  /// For the leader: stores all of the route but its choices.
  __device__ __forceinline__ void describe(const Session& session, unsigned longest) const {
    const RouteView& route = routing_.route;
    const bool flat = routing_.geometry.flat;
    const unsigned bins = routing_.geometry.bins();
    const unsigned* begins = flat ? earlier() : offsets();
#pragma unroll 1
    for (unsigned bin = threadIdx.x; bin <= bins; bin += blockDim.x) {
      route.offsets[bin] = static_cast<int>(begins[bin]);
      if (bin < bins)
        route.counts[bin] = static_cast<int>(flat ? begins[bin + 1] - begins[bin] : counts()[bin]);
    }
    describe_route(session, routing_, rows(), longest, 0);
  }

  /// Any thread: turns the place of one of `source`'s choices into its row, if this rank has either
  /// the token or the expert.
  [[nodiscard]] __device__ Choice place(Choice choice, int source) const {
    if (choice.rank() == group_.rank) {
      const unsigned bin = routing_.geometry.flat ? 0 : choice.expert();
      choice.row += static_cast<int>(offsets()[bin] + earlier()[source * from_.rank_buckets + bin]);
    } else if (source == group_.rank && choice.rank() >= 0) {
      choice.row += static_cast<int>(starts()[bucket_of(choice)]);
    }
    return choice;
  }

  // Of this rank's buckets.
  [[nodiscard]] __device__ unsigned* counts() const { return earlier() + from_.buckets + 1; }
  [[nodiscard]] __device__ unsigned* offsets() const { return counts() + from_.rank_buckets; }

 private:
  static constexpr int kNone = -1;
  static constexpr int kUnknown = -2;

  /// By bucket: this source's choices so far, and behind them a word for those that do not count
  /// ...
  __device__ static unsigned* tallies() {
    extern __shared__ unsigned resolver_tables[];
    return resolver_tables;
  }
  /// ... and the row of its first.
  [[nodiscard]] __device__ unsigned* starts() const { return tallies() + from_.buckets + 1; }
  /// By source and bucket of this rank's: the rows that earlier sources have there.
  [[nodiscard]] __device__ unsigned* earlier() const { return starts() + from_.buckets; }
  [[nodiscard]] __device__ unsigned rows() const { return offsets()[from_.rank_buckets]; }

  [[nodiscard]] __device__ unsigned bucket_of(Choice choice) const {
    return choice.rank() * from_.rank_buckets + (routing_.geometry.flat ? 0 : choice.expert());
  }

  __device__ void report_unknown(const Session& session, unsigned index) const {
    session.fail(Cause::unknown_expert, group_.rank, from_.plan.id(index), index);
  }

  [[nodiscard]] __device__ unsigned id_index(unsigned entry) const {
    return routing_.token_at(entry) * routing_.geometry.top_k + routing_.choice_at(entry);
  }

  [[nodiscard]] __device__ Id load_id(bool exists, unsigned index) const {
    const bool wide = from_.plan.wide_ids;
    const auto* words = as<std::uint32_t>(from_.plan.ids) + (index << (wide ? 1 : 0));
    return {device::load_if(exists, words), device::load_if(exists && wide, words + 1), exists};
  }

  /// Or `kNone`, or `kUnknown`.
  [[nodiscard]] __device__ int expert_of(Id id) const {
    const auto low = static_cast<int>(id.low);
    const bool fits = !from_.plan.wide_ids || static_cast<int>(id.high) == low >> 31;
    const bool valid = fits && id.low + 1 <= static_cast<unsigned>(routing_.geometry.experts);
    return !id.exists ? kNone : valid ? low : kUnknown;
  }

  /// Or `kNone`, or `kUnknown`.
  [[nodiscard]] __device__ int slot_of(int expert, unsigned token) const {
    const int experts = routing_.geometry.experts;
    const int replicas = from_.map.first[experts] - experts;
    const int only = from_.map.slots[larger(expert, 0)];
    int slot = expert < 0 ? expert : only;
    // One condition of both loads, or the compiler would make the second wait for the first.
    if ((replicas & ~(slot >> 31)) != 0) [[unlikely]] {
      slot = replica_of(expert, token);
    }
    return slot;
  }

  [[nodiscard]] __device__ int replica_of(int expert, unsigned token) const {
    return from_.map.slot_of(expert, group_.rank, static_cast<int>(token));
  }

  [[nodiscard]] __device__ Choice choice_of(int slot) const {
    const int rank = slot < 0 ? slot : static_cast<int>(slot / from_.local_experts);
    const unsigned same_rank = Warp::match(rank) & routing_.token_lanes(lane());
    return Choice::of(rank, slot - rank * routing_.geometry.local_experts,
                      rank >= 0 && (same_rank & ((1U << lane()) - 1)) == 0);
  }

  static constexpr int kSources = 8;  // Whose counts a lane has in flight.

  /// The counts in `bucket` of the sources from `first` on. A lane that `has` none gets zeros.
  [[nodiscard]] __device__ __forceinline__ bool receive_counts(
      const Session& session, bool has, unsigned bucket, int first,
      Array<unsigned, kSources>& received) const {
    const Slot* slots = packet_slots(session) + bucket;
    const arch::PacketFlag flag = session.packet_flag();
    return Warp::all(session.wait([&] {
      Slot packets[kSources];
#pragma unroll
      for (int index = 0; index < kSources; ++index) {
        packets[index] = Slot::of({}, flag);
        if (has && first + index < group_.size)
          packets[index] = arch::load(slots + (first + index) * from_.buckets);
      }
      int awaited = kNobody;
#pragma unroll
      for (int index = 0; index < kSources; ++index) {
        received[index] = packets[index].data(flag)[0];
        if (!packets[index].has_flag(flag)) awaited = first + index;
      }
      return awaited;
    }));
  }

  /// Adds up one of `rank`'s buckets in each lane: its rows, and those of the sources before this.
  [[nodiscard]] __device__ __forceinline__ bool add_up(const Session& session, int rank,
                                                       unsigned bin, unsigned& total,
                                                       unsigned& before) const {
    const bool has = bin < from_.rank_buckets;
#pragma unroll 1
    for (int first = 0; first < group_.size; first += kSources) {
      Array<unsigned, kSources> received;
      if (!receive_counts(session, has, rank * from_.rank_buckets + bin, first, received))
        return false;
#pragma unroll
      for (int index = 0; index < kSources; ++index) {
        const int source = first + index;
        if (source == group_.rank) before = total;
        if (has && rank == group_.rank && source < group_.size)
          earlier()[source * from_.rank_buckets + bin] = total;
        total += received[index];
      }
    }
    return true;
  }

  // In these two, one warp lays out the rows of one rank.

  /// With a source in each lane.
  [[nodiscard]] __device__ __forceinline__ bool lay_out_flat(const Session& session,
                                                             int rank) const {
    const bool is_own = rank == group_.rank;
    unsigned end = 0;
#pragma unroll 1
    for (int first = 0; first < group_.size; first += Warp::kSize) {
      const int source = first + static_cast<int>(lane());
      const bool exists = source < group_.size;
      arch::PacketWords count;
      if (!receive_packet(session, {source * from_.buckets + rank, exists ? source : kNobody},
                          count))
        return false;
      end += running_sum(count[0]);
      if (source == group_.rank) starts()[rank] = end - count[0];
      if (is_own && exists) earlier()[source] = end - count[0];
      end = from_lane(end, Warp::kSize - 1);
    }
    if (is_own && lane() == 0) {
      offsets()[0] = 0;
      offsets()[1] = earlier()[from_.buckets] = end;
    }
    return true;
  }

  /// With a bucket in each lane.
  [[nodiscard]] __device__ __forceinline__ bool lay_out_by_expert(const Session& session,
                                                                  int rank) const {
    const auto alignment = static_cast<unsigned>(routing_.geometry.alignment);
    unsigned end = 0;
#pragma unroll 1
    for (unsigned first = 0; first < from_.rank_buckets; first += Warp::kSize) {
      const unsigned bin = first + lane();
      unsigned total = 0;
      unsigned before = 0;
      if (!add_up(session, rank, bin, total, before)) return false;
      const unsigned padded =
          alignment == 1 ? total : (total + alignment - 1) / alignment * alignment;
      end += running_sum(padded);
      if (bin < from_.rank_buckets) {
        starts()[rank * from_.rank_buckets + bin] = end - padded + before;
        if (rank == group_.rank) {
          counts()[bin] = total;
          offsets()[bin] = end - padded;
          if (bin + 1 == from_.rank_buckets) offsets()[bin + 1] = end;
        }
      }
      end = from_lane(end, Warp::kSize - 1);
    }
    return true;
  }

  const GroupHandle& group_;
  const Routing& routing_;
  const Resolution& from_;
};

}  // namespace symmem::experts::on_gpu
