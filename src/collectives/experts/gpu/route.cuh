// What dispatch and combine share: a route, and the ranks' headers.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>

#include <symmem/device/collective.cuh>

#include "collectives/experts/gpu/protocols.hpp"
#include "collectives/experts/gpu/work.cuh"

namespace symmem::experts::on_gpu {

/// One choice of one token of one rank.
struct Entry {
  int source;
  unsigned token;
  unsigned choice;
};

/// A digest of all that a route's storage must have been resolved for.
inline std::uint32_t stamp_of(const GpuRouter& router, const backend::Call& call, int tokens) {
  const Geometry& geometry = router.geometry;
  std::uint32_t stamp = call.signature.tag;
  for (const int value :
       {router.launcher.group.rank, geometry.ranks, geometry.local_experts, geometry.top_k,
        geometry.max_tokens, geometry.flat ? 0 : geometry.alignment, tokens}) {
    stamp = (stamp + value + 1) * 0x9E37'79B1U;
  }
  return stamp;
}

/// The parameters that both kernels have.
struct Routing {
  Routing(const GpuRouter& router, const backend::Call& call, const RoutePlan& route_plan,
          std::size_t rows, std::size_t chunks, Part which)
      : geometry(router.geometry),
        layout(geometry),
        scratch(router.launcher.scratch),
        own_scratch(router.own_scratch),
        route(RouteView::at(geometry, route_plan.storage)),
        tokens(route_plan.tokens),
        capacity(smaller<std::size_t>(rows, std::numeric_limits<int>::max())),
        stamp(stamp_of(router, call, route_plan.tokens)),
        choice_bits(std::bit_width(geometry.top_k - 1U)),
        passes(divide_up(geometry.ranks << choice_bits, Warp::kSize)),
        ranks(geometry.ranks),
        // Ranks' tokens differ, and their grids must not. The leader gets no item of a small
        // router's.
        blocks(
            smaller<std::size_t>(geometry.max_tokens * chunks + 1, router.launcher.largest.blocks)),
        part(which) {}

  /// The most tokens that go in packets, if each needs so many of the `slots`, and counts as
  /// `bytes` for each peer.
  static unsigned most_short(const GpuRouter& router, std::size_t slots, std::size_t token_slots,
                             std::size_t bytes) {
    const std::size_t worthwhile = router.packet_limit / larger<std::size_t>(bytes, 1);
    return smaller<std::size_t>(smaller(slots / token_slots, worthwhile),
                                router.geometry.max_tokens);
  }

  /// Whether a rank with so many tokens lets the call go in packets.
  [[nodiscard]] SYMMEM_HOST_DEVICE bool is_short(unsigned count) const {
    return part == Part::whole && count <= short_tokens;
  }

  [[nodiscard]] gpu::Grid grid(const GpuRouter& router, int shared_bytes = 0) const {
    return {static_cast<int>(blocks.value), router.launcher.largest.threads, shared_bytes};
  }

  /// What the launcher should expect this rank to move. Peers' tokens are unknown, so it goes by
  /// the rows' room, but a rank with few of its own still lets the next kernel start early.
  [[nodiscard]] std::size_t expected_bytes(std::size_t row_bytes) const {
    const std::size_t bytes = larger(capacity, tokens * geometry.top_k) * row_bytes;
    return tokens != 0 && tokens <= short_tokens ? smaller(bytes, 8 * kMiB) : bytes;
  }

  [[nodiscard]] __device__ Sent& sent() const { return *as<Sent>(own_scratch + layout.sent); }

  // A token's choices lie in neighbouring lanes, whose number is a power of two.

  [[nodiscard]] __device__ unsigned token_at(unsigned thread) const {
    return thread >> choice_bits;
  }
  [[nodiscard]] __device__ unsigned choice_at(unsigned thread) const {
    return thread & ((1U << choice_bits) - 1);
  }
  [[nodiscard]] __device__ bool is_choice(unsigned choice) const {
    return choice < static_cast<unsigned>(geometry.top_k);
  }

  /// The lanes that have the same token as `of`.
  [[nodiscard]] __device__ unsigned token_lanes(unsigned of) const {
    return ~0U >> (Warp::kSize - (1U << choice_bits)) << (of - choice_at(of));
  }

  /// Whether `choice` has a row of its own. In the flat layout, a token's choices of one rank share
  /// one.
  [[nodiscard]] __device__ bool has_row(Choice choice) const {
    return geometry.flat ? choice.leads() : choice.rank() >= 0;
  }

  /// Among all the choices of all ranks.
  [[nodiscard]] __device__ unsigned index_of(Entry entry) const {
    return (entry.source * geometry.max_tokens + entry.token) * geometry.top_k + entry.choice;
  }

  /// A token's choices on all ranks take a warp `passes` passes. This is a lane's in one of them.
  [[nodiscard]] __device__ Entry entry_in_pass(unsigned token, unsigned pass) const {
    return {static_cast<int>(token_at(pass * Warp::kSize + lane())), token, choice_at(lane())};
  }

  /// A block's items of a rank's `count` tokens, in bulk.
  [[nodiscard]] __device__ Share share(unsigned block, unsigned count, Count chunks) const {
    return {count * chunks.value, block, blocks};
  }

  Geometry geometry;
  ScratchLayout layout;
  PeerPointer<std::byte> scratch;
  std::byte* own_scratch;
  RouteView route;
  unsigned tokens;    // This rank's.
  unsigned capacity;  // The rows that its operands hold.
  std::uint32_t stamp;
  unsigned choice_bits;
  Count passes;
  Count ranks;
  Count blocks;
  Part part;
  unsigned short_tokens = 0;  // A whole call goes in packets if no rank has more.
};

/// The protocols that an instance of a kernel has. One alone takes fewer instructions and
/// registers.
enum class Instance { packets, bulk, either };

inline constexpr Instance kForPackets = arch::kSpecializes ? Instance::packets : Instance::either;
inline constexpr Instance kForBulk = arch::kSpecializes ? Instance::bulk : Instance::either;

struct Instances {
  template <class Kernel>
  Instances(const GpuRouter& router, Kernel for_packets, Kernel for_bulk, Kernel for_either)
      : packets(router.launcher.load_dependent(for_packets)),
        bulk(router.launcher.load_dependent(for_bulk)),
        either(router.launcher.load_dependent(for_either)) {}

  /// Ranks may differ in this, since a rank's own tokens can rule packets out.
  [[nodiscard]] gpu::Kernel narrowest(const Routing& routing, bool has_lean_packets = true) const {
    if (!routing.is_short(routing.tokens)) return bulk;
    return has_lean_packets && routing.is_short(routing.geometry.max_tokens) ? packets : either;
  }

  gpu::Kernel packets;
  gpu::Kernel bulk;
  gpu::Kernel either;
};

inline constexpr unsigned kAllSlots = kPacketSlotBytes / sizeof(Slot);

/// What a kernel first reads of a route that is resolved.
struct Resolved {
  RouteHead head;
  unsigned first_row;  // Of this thread's peer.

  __device__ static Resolved load(const Routing& routing) {
    const bool has_peer = Session::peer() < routing.geometry.ranks;
    return {*routing.route.head, has_peer ? routing.route.first_rows[Session::peer()] : 0};
  }
};

/// Fails the group unless this rank's operands hold so many rows. The same in the whole block.
[[nodiscard]] __device__ inline bool holds_rows(const Session& session, const Routing& routing,
                                                unsigned rows) {
  if (rows <= routing.capacity) return true;
  if (threadIdx.x == 0)
    session.fail(Cause::too_many_rows, session.group().rank, rows, routing.capacity);
  return false;
}

/// The same, for a route that an earlier call should have resolved, and a receive should have sent.
[[nodiscard]] __device__ inline bool suits_route(const Session& session, const Routing& routing,
                                                 const RouteHead& head, bool combines) {
  bool is_expected = true;
  if (routing.part == Part::receive) {
    const Sent sent = routing.sent();
    is_expected = sent.route == head.call && sent.kind != Sent::Kind::nothing &&
                  (sent.kind == Sent::Kind::combine) == combines;
  }
  if (head.stamp == routing.stamp && is_expected) return holds_rows(session, routing, head.rows);
  if (threadIdx.x == 0) session.fail(Cause::bad_route, session.group().rank, routing.tokens, 0);
  return false;
}

/// What the headers say, in shared memory. A rank's rows and capacity count from its first row for
/// this rank.
struct Ranks {
  std::byte* rows[kMaxGpuRanks];
  unsigned capacities[kMaxGpuRanks];
  unsigned tokens[kMaxGpuRanks];
  unsigned masks[kMaxGpuRanks];  // In a flat dispatch in packets: a bit for each token that comes.
};

/// One block's exchange of headers, which tell each rank's rows, tokens and route.
class Meeting {
 public:
  /// Sends the header. `route` is zeros unless it is resolved, and `mask` is for this thread's
  /// peer.
  __device__ __forceinline__ Meeting(const Session& session, const Routing& routing,
                                     const Operand& rows, unsigned row_bytes, const Resolved& route,
                                     unsigned mask = 0)
      : session_(session),
        call_(route.head.call),
        row_bytes_(row_bytes),
        negotiation_(
            session, {rows + std::size_t{route.first_row} * row_bytes},
            {{pair(routing.capacity - route.first_row, routing.tokens), pair(mask, call_)}}) {}

  /// Fills in `ranks()`, and synchronises the block. False after a fault or a recall.
  [[nodiscard]] __device__ __forceinline__ bool receive() {
    if (!negotiation_.receive()) return false;
    const int peer = Session::peer();
    const std::uint32_t call = low(negotiation_.extra(1));
    if (session_.has_peer()) {
      ranks().rows[peer] = negotiation_.theirs(0).data;
      ranks().capacities[peer] = high(negotiation_.extra(0));
      ranks().tokens[peer] = low(negotiation_.extra(0));
      ranks().masks[peer] = high(negotiation_.extra(1));
      if (call != call_) session_.fail(Cause::route_mismatch, peer, call_, call);
    }
    return session_.holds_for_all_ranks(call == call_);
  }

  /// Whether all ranks' rows can be used in place, as whole vectors. Synchronises the block.
  [[nodiscard]] __device__ bool rows_are_shared() const {
    const PeerOperand theirs = negotiation_.theirs(0);
    return session_.holds_for_all_ranks(theirs.data != nullptr &&
                                        (theirs.phase | row_bytes_) % kVectorBytes == 0);
  }

  /// The most tokens that a rank has. The whole warp calls it.
  [[nodiscard]] __device__ unsigned longest() const {
    unsigned most = 0;
#pragma unroll 1
    for (int rank = static_cast<int>(lane()); rank < session_.group().size; rank += Warp::kSize)
      most = larger(most, ranks().tokens[rank]);
    return Warp::reduce_max(most);
  }

  __device__ static Ranks& ranks() {
    __shared__ Ranks shared;
    return shared;
  }

 private:
  __device__ static std::uint64_t pair(unsigned high, unsigned low) {
    return std::uint64_t{high} << 32 | low;
  }
  __device__ static unsigned high(std::uint64_t word) { return static_cast<unsigned>(word >> 32); }
  __device__ static unsigned low(std::uint64_t word) { return static_cast<unsigned>(word); }

  const Session& session_;
  std::uint32_t call_;
  unsigned row_bytes_;
  Negotiation<1, 2> negotiation_;
};

/// For the leader of a call that resolves: stores the route's head, and what it has for each rank.
__device__ inline void describe_route(const Session& session, const Routing& routing, unsigned rows,
                                      unsigned longest, unsigned first_row) {
  const RouteView& route = routing.route;
  const int peer = Session::peer();
  if (!session.has_peer()) return;
  route.tokens[peer] = Meeting::ranks().tokens[peer];
  route.first_rows[peer] = first_row;
  const auto call = static_cast<std::uint32_t>(session.epoch());
  if (peer == 0) *route.head = {routing.stamp, call, rows, longest};
}

/// Calls `work(source, item)` in one warp for each of this block's items of every rank, in bulk.
template <class Work>
__device__ __forceinline__ void for_each_source_item(const Session& session, const Routing& routing,
                                                     unsigned longest, Count chunks, Work work) {
  const unsigned turns = (longest * chunks.value + gridDim.x - 1) / routing.blocks;
  for_each_turn(routing.ranks, turns, [&](int source, unsigned turn) {
    const Share share = routing.share(session.block(), Meeting::ranks().tokens[source], chunks);
    if (share.first + turn < share.end) work(source, Item(share.first + turn, chunks));
  });
}

/// Ends a block of a send. The fence releases its stores, and the header of the receive, which a
/// later kernel sends and peers acquire, announces them.
__device__ inline bool end_send(const Session& session, const Routing& routing, Sent::Kind kind) {
  Block::sync();
  if (threadIdx.x != 0) return true;
  if (session.block() == 0) routing.sent() = {routing.route.head->call, kind};
  fence();
  return true;
}

/// A whole transfer in bulk spoils what a send has left.
__device__ inline void forget_send(const Routing& routing) {
  if (routing.part == Part::whole && blockIdx.x == 0 && threadIdx.x == 0) routing.sent() = {};
}

}  // namespace symmem::experts::on_gpu
