// Combine. Each token's own rank adds up its rows, so the order is that of the token's choices, or
// of their ranks, wherever the rows were. The route tells all ranks whether every rank has few
// tokens, which go in packets (combine_packets.cuh), or not (combine_bulk.cuh). Values are always
// pushed, with the first chunk of their token.

#include "backend/gpu/by_float.hpp"
#include "collectives/experts/gpu/combine_bulk.cuh"
#include "collectives/experts/gpu/combine_packets.cuh"

namespace symmem::experts::on_gpu {
namespace combining {
namespace {

template <class T, Instance kInstance>
__device__ __forceinline__ bool run_block(const Parameters& p, const Session& session,
                                          const Resolved& route, const Packets::First& first) {
  const Routing& routing = p.routing;
  const unsigned longest = route.head.longest;
  if (!suits_route(session, routing, route.head, /*combines=*/true)) return false;
  const bool is_whole = routing.part == Part::whole;
  if (kInstance == Instance::either ? routing.is_short(longest) : kInstance == Instance::packets) {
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
  const Term term = Bulk::load_first(p, session.block());
  if (!meeting.receive()) return false;
  return Bulk(p, session, is_whole && meeting.rows_are_shared()).run<T>(barrier, longest, term);
}

/// As `run_collective`, but the first loads overlap opening the session.
template <class T, Instance kInstance>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    combine_rows(const __grid_constant__ Parameters parameter) {
  const auto& p = grid_constant(parameter);
  Resolved route;
  Packets::First first{};
  const auto load_first = [&](unsigned block) {
    route = Resolved::load(p.routing);
    if (kInstance != Instance::bulk) first = Packets::load_first(p, block);
  };
  Session session(p.group, [&] { load_first(blockIdx.x); });
  if (!session) return;
#pragma unroll 1
  while (session.close(run_block<T, kInstance>(p, session, route, first)))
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
  const gpu::ByFloat<Instances> kernels([&]<class T>(T /*element*/) {
    return Instances(router, &combine_rows<T, kForPackets>, &combine_rows<T, kForBulk>,
                     &combine_rows<T, Instance::either>);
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
    router.launcher.launch(kernels[call.signature.type].narrowest(routing), routing.grid(router),
                           call, p, routing.expected_bytes(plan.row_bytes));
  };
}

}  // namespace symmem::experts::on_gpu
