// The all-to-all whose pieces differ in size (all-to-allv). Its counts may lie on the device, so
// the kernel chooses between the two protocols of the even exchange:
//
//     1  a rank whose pieces are all short pushes them in packets at once
//     2  its header tells each peer where that one's piece lies, its length, and the longest's
//     3  if every rank's were short, receivers unpack them; otherwise all goes the bulk way
//
// A sender cannot know where its piece goes, so on symmetric memory receivers pull.

#include <algorithm>

#include "backend/incident.hpp"
#include "collectives/all_to_all_uneven/gpu/protocols.hpp"
#include "collectives/exchange/gpu/bulk.cuh"
#include "collectives/exchange/gpu/ll.cuh"

namespace symmem::all_to_all_uneven {
namespace uneven {
namespace {

using namespace device;
namespace bulk = exchange::bulk;
namespace ll = exchange::ll;

template <int kMost>
struct Parameters {
  GroupHandle group;
  Operand input;
  Operand output;
  std::size_t input_count;
  std::size_t output_count;
  DataType type;
  unsigned element_bytes;
  unsigned packet_limit;            // The longest piece that is short.
  const std::int64_t* send_counts;  // Null if the counts are the host's,
  std::int64_t* received_counts;
  std::uint64_t host_send[kMost];  // which are these.
  std::uint64_t host_receive[kMost];
};

/// In shared memory.
template <int kMost>
struct Tables {
  std::uint64_t sent[kMost];      // Elements, by rank.
  std::uint64_t received[kMost];  // Likewise.
  std::uint64_t longest[kMost];   // The longest piece that each rank sends.
  Pieces<kMost> outgoing;
  Pieces<kMost> incoming;
  bulk::Links links;
};

/// Pieces that lie back to back, in elements.
struct Layout {
  std::uint64_t start = 0;  // Of this thread's peer's piece.
  std::uint64_t count = 0;
  std::uint64_t total = 0;
  std::uint64_t longest = 0;
  unsigned low_bits = 0;
  int overrun = kNobody;  // The first rank whose piece does not fit.
};

template <int kMost>
__device__ Layout lay_out(const std::uint64_t (&counts)[kMost], int ranks, std::uint64_t room) {
  Layout layout;
#pragma unroll GroupSize < kMost> ::kUnrolled ? kMost : 1
  for (int rank = 0; rank < kMost; ++rank) {
    if (rank >= ranks) break;
    const std::uint64_t count = counts[rank];
    if (layout.overrun == kNobody && count > room - layout.total) layout.overrun = rank;
    if (rank == Session::peer()) {
      layout.start = layout.total;
      layout.count = count;
    }
    layout.total += count;
    layout.longest = larger(layout.longest, count);
    layout.low_bits |= static_cast<unsigned>(count);
  }
  return layout;
}

/// Each of the block's last threads sets one piece. Those that have no peer set empty ones.
template <int kMost>
__device__ void describe(Pieces<kMost>& pieces, int index, std::byte* data, const Layout& layout,
                         unsigned element_bytes) {
  if (Session::peer() >= kMost) return;
  pieces.pieces[index] = {static_cast<unsigned>(layout.start) * element_bytes,
                          static_cast<unsigned>(layout.count) * element_bytes};
  if (Session::peer() != 0) return;
  pieces.data = data;
  pieces.low_bits = low_bits(data) | layout.low_bits * element_bytes;
}

/// Calls `work(item, has)` for this thread's items, where `has(index)` tells whether a piece
/// reaches that far. False if `work` is.
template <int kMost, class Work>
__device__ __forceinline__ bool for_each_item(const Session& session, const Pieces<kMost>& pieces,
                                              std::size_t longest, Work work) {
  const Threads threads = session.grid();
  const auto items = static_cast<unsigned>(packet_items(longest, sizeof(ll::Word)));
#pragma unroll 1
  for (unsigned item = threads.index; item < items; item += threads.count) {
    const unsigned start = item / Warp::kSize * run_bytes(sizeof(ll::Word));
    if (!work(item, [&](int index) { return start < pieces.pieces[index].bytes; })) return false;
  }
  return true;
}

/// Fails the group, in one thread, if this rank cannot take what its peers send.
template <int kMost>
__device__ bool can_receive(const Parameters<kMost>& p, const Session& session,
                            const Layout& incoming) {
  const int peer = Session::peer();
  const auto label = [&](std::uint64_t count) {
    return backend::message_label(count * p.element_bytes, p.type);
  };
  if (p.send_counts == nullptr) {
    if (!session.has_peer() || incoming.count == p.host_receive[peer]) return true;
    session.fail(Cause::message_mismatch, peer, label(p.host_receive[peer]), label(incoming.count));
    return false;
  }
  if (incoming.overrun == kNobody || peer != 0) return true;
  session.fail(Cause::output_overflow, p.group.rank, incoming.total, p.output_count);
  return false;
}

template <int kMost>
__device__ __forceinline__ bool run_block(const Parameters<kMost>& p, const Session& session,
                                          Tables<kMost>& tables) {
  const GroupHandle& group = p.group;
  const int peer = Session::peer();
  const unsigned element = p.element_bytes;
  const ll::Route<kMost, kMost> route{tables.outgoing, tables.incoming};
  using Mail = decltype(route)::Mail;

  const Layout outgoing = lay_out(tables.sent, group.size, p.input_count);
  if (outgoing.overrun != kNobody) {
    if (peer == 0)
      session.fail(Cause::bad_send_counts, outgoing.overrun, tables.sent[outgoing.overrun],
                   p.input_count);
    return false;
  }
  const Operand piece = p.input + outgoing.start * element;
  Negotiation<1, 2> negotiation(session, {piece}, {{outgoing.count, outgoing.longest}});
  describe(tables.outgoing, session.has_peer() ? steps_to(group, peer) : peer, p.input.data,
           outgoing, element);
  Block::sync();

  // Its own piece goes in packets too, so that unpacking waits for one load. A recalled block has
  // pushed already.
  if (outgoing.longest * element <= p.packet_limit && !session.resumes()) {
    for_each_item(session, tables.outgoing, outgoing.longest * element,
                  [&](unsigned item, auto has) {
                    const auto fetched = route.fetch(item);
                    route.push(session, has, item, fetched);
                    if (has(0)) Mail(session, item).send_to_self(fetched[0]);
                    return true;
                  });
  }

  if (!negotiation.receive()) return false;
  if (session.has_peer()) {
    tables.received[peer] = negotiation.extra(0);
    tables.longest[peer] = negotiation.extra(1);
  }
  const bool all_short =
      session.holds_for_all_ranks(negotiation.extra(1) * element <= p.packet_limit);
  const Layout incoming = lay_out(tables.received, group.size, p.output_count);
  describe(tables.incoming, peer, p.output.data, incoming, element);
  if (!Block::all(can_receive(p, session, incoming))) return false;
  if (session.block() == 0 && session.has_peer() && p.received_counts != nullptr)
    p.received_counts[peer] = static_cast<std::int64_t>(incoming.count);

  if (all_short) {
    return for_each_item(
        session, tables.incoming, incoming.longest * element, [&](unsigned item, auto has) {
          return route.template unpack<Session::Awaited::sent>(session, has, item, {});
        });
  }

  const bulk::Route way = negotiation.is_shared(0) ? bulk::Route::pull : bulk::Route::staged;
  if (session.has_peer()) {
    tables.links.set(group, way, {piece.data, outgoing.count * element},
                     {p.output.data + incoming.start * element, incoming.count * element},
                     negotiation.theirs(0));
  }
  const std::size_t longest = lay_out(tables.longest, group.size, 0).longest * element;
  const bulk::Shape shape{way, /*uniform=*/false, longest};
  SessionBarrier barrier(session);
  return move_pieces(session, tables.links, shape, barrier);
}

template <int kMost>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    exchange_uneven(const __grid_constant__ Parameters<kMost> p) {
  __shared__ Tables<kMost> tables;
  await_stream();
  if (const int peer = Session::peer(); peer < p.group.size)  // While the epoch is drawn.
    tables.sent[peer] = p.send_counts != nullptr ? p.send_counts[peer] : p.host_send[peer];
  run_collective(p.group, [&](const Session& session) { return run_block(p, session, tables); });
}

template <int kMost>
Protocol load(const gpu::Launcher& launcher, std::size_t packet_limit) {
  const std::size_t room = most_packet_items(launcher.group.size, sizeof(ll::Word)) / Warp::kSize *
                           run_bytes(sizeof(ll::Word));
  return [=, kernel = launcher.load_dependent(&exchange_uneven<kMost>)](
             const backend::Collective& call, const UnevenExchange& counts) {
    const std::size_t element = size_of(call.signature.type);
    Parameters<kMost> p{.group = {},
                        .input = call.input,
                        .output = call.output,
                        .input_count = counts.input_count,
                        .output_count = counts.output_count,
                        .type = call.signature.type,
                        .element_bytes = static_cast<unsigned>(element),
                        .packet_limit = static_cast<unsigned>(smaller(packet_limit, room)),
                        .send_counts = counts.send_counts,
                        .received_counts = counts.received_counts,
                        .host_send = {},
                        .host_receive = {}};
    std::ranges::copy(counts.host_send, p.host_send);
    std::ranges::copy(counts.host_receive, p.host_receive);
    // Ranks share no size here, and their grids must match.
    const gpu::Grid grid{
        std::min(launcher.largest.blocks, Tiling::most_blocks(launcher.group.size)),
        launcher.largest.threads};
    launcher.launch(kernel, grid, call, p, counts.output_count * element);
  };
}

}  // namespace
}  // namespace uneven

Protocol load_protocol(const gpu::Launcher& launcher, std::size_t packet_limit) {
  return device::dispatch_group_size(launcher.group.size,
                                     [&]<int kMost>(std::integral_constant<int, kMost>) {
                                       return uneven::load<kMost>(launcher, packet_limit);
                                     });
}

}  // namespace symmem::all_to_all_uneven
