// The all-to-all whose pieces differ in size (all-to-allv). Its counts may lie on the device, so
// the kernel chooses the protocol:
//
//     1  a rank whose pieces are all short pushes them at once, as packets.cuh describes
//     2  if every rank's are short, receivers unpack them, and the call is done
//     3  otherwise headers tell each peer where its piece lies, its length, and the longest's,
//        and all goes the bulk way of the even exchange
//
// In bulk a sender cannot know where its piece goes, so on symmetric memory receivers pull.

#include <algorithm>

#include <symmem/device/group_size.cuh>

#include "collectives/all_to_all_uneven/gpu/packets.cuh"
#include "collectives/all_to_all_uneven/gpu/parameters.cuh"
#include "collectives/all_to_all_uneven/gpu/protocols.hpp"
#include "collectives/exchange/gpu/bulk.cuh"

namespace symmem::all_to_all_uneven {
namespace uneven {
namespace {

namespace bulk = exchange::bulk;

/// In shared memory.
template <int kMost>
struct Tables {
  std::uint64_t sent[kMost];      // Elements, by rank.
  std::uint64_t received[kMost];  // Likewise.
  std::uint64_t longest[kMost];   // The longest piece that each rank sends.
  bulk::Links links;
};

/// Pieces that lie back to back, in elements.
struct Layout {
  std::uint64_t start = 0;  // Of this thread's peer's piece.
  std::uint64_t count = 0;
  std::uint64_t total = 0;
  std::uint64_t longest = 0;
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
  }
  return layout;
}

template <int kMost>
__device__ __forceinline__ bool move_in_bulk(const Parameters<kMost>& p, const Session& session) {
  __shared__ Tables<kMost> tables;
  const GroupHandle& group = p.group;
  const int peer = Session::peer();
  const unsigned element = p.element_bytes;
  session.flush_packets();
  SessionBarrier barrier(session);

  if (session.has_peer()) tables.sent[peer] = p.send_count(peer);
  Block::sync();
  const Layout outgoing = lay_out(tables.sent, group.size, p.input_count);
  if (outgoing.overrun != kNobody) {
    if (peer == 0)
      session.fail(Cause::bad_send_counts, outgoing.overrun, tables.sent[outgoing.overrun],
                   p.input_count);
    return false;
  }
  const Operand piece = p.input + outgoing.start * element;
  Negotiation<1, 2> negotiation(session, {piece}, {{outgoing.count, outgoing.longest}});
  if (!negotiation.receive()) return false;

  if (session.has_peer()) {
    tables.received[peer] = negotiation.extra(0);
    tables.longest[peer] = negotiation.extra(1);
  }
  const bulk::Route route = negotiation.is_shared(0) ? bulk::Route::pull : bulk::Route::staged;
  const Layout incoming = lay_out(tables.received, group.size, p.output_count);
  if (!Block::all(!session.has_peer() || p.accepts(session, peer, incoming.count, incoming.total,
                                                   incoming.overrun != kNobody))) {
    return false;
  }
  if (session.has_peer()) {
    if (session.block() == 0 && p.received_counts != nullptr)
      p.received_counts[peer] = static_cast<std::int64_t>(incoming.count);
    tables.links.set(group, route, {piece.data, outgoing.count * element},
                     {p.output.data + incoming.start * element, incoming.count * element},
                     negotiation.theirs(0));
  }
  const std::size_t longest = lay_out(tables.longest, group.size, 0).longest * element;
  return move_pieces(session, tables.links, {route, /*uniform=*/false, longest}, barrier);
}

template <int kMost>
using SendCounts = packets::ByRank<std::uint64_t, kMost>;

template <int kMost>
__device__ __forceinline__ SendCounts<kMost> load_send_counts(const Parameters<kMost>& p) {
  SendCounts<kMost> sent;
  sent.for_each(p.group.size,
                [&](int rank, int index) { sent.values[index] = p.send_count(rank); });
  return sent;
}

template <int kMost>
__device__ __forceinline__ bool run_block(const Parameters<kMost>& p, const Session& session,
                                          const SendCounts<kMost>& sent) {
  using packets::Outcome;
  packets::Attempt attempt(p, session);
  const Outcome outcome = attempt.run(sent);
  if (Block::all(outcome == Outcome::done)) [[likely]] {
    return true;
  }
  if (!Block::all(outcome != Outcome::ended)) return false;
  if (outcome == Outcome::is_long) return move_in_bulk(p, session);
  // Ranks that disagree about the call are told that, whatever their counts.
  if (Block::all(session.check_signature()) && threadIdx.x < Warp::kSize) attempt.report_misfit();
  return false;
}

/// As `run_collective`, but the first load of the counts overlaps opening the session.
template <int kMost>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    exchange_uneven(const __grid_constant__ Parameters<kMost> parameter) {
  const auto& p = grid_constant(parameter);
  SendCounts<kMost> sent;
  Session session(p.group, [&] { sent = load_send_counts(p); });
  if (!session) return;
#pragma unroll 1
  while (session.close(run_block(p, session, sent))) sent = load_send_counts(p);
}

template <int kMost>
Protocol load(const gpu::Launcher& launcher, std::size_t packet_limit) {
  const int ranks = launcher.group.size;
  // Ranks share no size here, and their grids must match.
  const gpu::Grid grid{std::min(launcher.largest.blocks, Tiling::most_blocks(ranks)),
                       launcher.largest.threads};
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
                        .packets = {},
                        .send_counts = counts.send_counts,
                        .received_counts = counts.received_counts,
                        .host_send = {},
                        .host_receive = {}};
    p.packets = packets::plan(p, ranks, grid.blocks, grid.threads, packet_limit);
    std::ranges::copy(counts.host_send, p.host_send);
    std::ranges::copy(counts.host_receive, p.host_receive);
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
