// Dispatch. Ranks' token counts differ, so the kernel chooses the protocol:
//
//     1  headers go out. A rank with few tokens pushes them at once (dispatch_packets.cuh), and any
//        other starts to resolve a new route (resolver.cuh)
//     2  if the headers say that every rank has few, receivers unpack them, and the call is done
//     3  otherwise all goes in bulk (dispatch_bulk.cuh), as do both halves of a transfer

#include "collectives/experts/gpu/dispatch_bulk.cuh"
#include "collectives/experts/gpu/dispatch_packets.cuh"

namespace symmem::experts::on_gpu {
namespace dispatching {
namespace {

/// Lays out a new route's rows by the ranks' counts, and clears the padding of any route's.
__device__ __forceinline__ bool lay_out(const Parameters& p, const Session& session,
                                        unsigned longest) {
  if (p.resolves()) {
    if (!p.resolver().lay_out(session)) return false;
    if (session.block() == 0) p.resolver().describe(session, longest);
  }
  if (p.routing.geometry.alignment != 1 && p.routing.part != Part::receive &&
      p.planes[0].bytes != 0)
    clear_padding(p, session.block());
  jitter(p.group);
  return true;
}

/// What a block loads while it opens the session.
struct First {
  Resolved route;
  PacketChunk chunk;  // If this rank has few tokens,
  Resolver::Ids ids;  // and otherwise.
};

/// All that follows the push of a rank that `has_few` tokens.
__device__ __forceinline__ bool finish_block(const Parameters& p, const Session& session,
                                             Meeting& meeting, bool has_few, Resolver::Ids ids) {
  const Packets packets(p, session);

  // A rank with few tokens goes round again, to count them, if a peer turns out to have many.
  Choice first;
  unsigned longest = 0;
#pragma unroll 1
  for (bool counts = p.resolves() && !has_few;; counts = true, ids = Bulk::load_ids(p)) {
    if (counts && !Bulk::count(p, session, ids, first)) return false;
    if (!meeting.receive()) return false;
    longest = meeting.longest();
    if (!has_few || counts || !p.resolves() || p.routing.is_short(longest)) break;
  }
  jitter(p.group);

  const bool all_have_few = has_few && p.routing.is_short(longest);
  if (all_have_few && p.routing.geometry.flat) return packets.unpack_flat(longest);
  const bool rows_are_shared = !all_have_few && meeting.rows_are_shared();
  if (!lay_out(p, session, longest)) return false;
  return all_have_few ? packets.unpack_by_expert(longest)
                      : Bulk(p, session, rows_are_shared).run(longest, first);
}

template <Instance kInstance>
__device__ __forceinline__ bool run_block(const Parameters& p, const Session& session, bool has_few,
                                          const First& first) {
  const Routing& routing = p.routing;
  if (!p.resolves() && !suits_route(session, routing, first.route.head, /*combines=*/false))
    return false;
  const Packets packets(p, session);
  if (has_few && !packets.check_experts()) return false;
  Meeting meeting(session, routing, p.rows, p.planes[0].bytes, first.route,
                  has_few ? packets.mask() : 0);
  if (has_few) packets.push(first.chunk, kInstance == Instance::packets || routing.geometry.flat);
  return kInstance == Instance::packets
             ? meeting.receive() && packets.unpack_flat(meeting.longest())
             : finish_block(p, session, meeting, has_few, first.ids);
}

/// As `run_collective`, but the first loads overlap opening the session.
template <Instance kInstance>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    dispatch_tokens(const __grid_constant__ Parameters parameter) {
  const auto& p = grid_constant(parameter);
  const bool has_few = kInstance == Instance::either ? p.routing.is_short(p.routing.tokens)
                                                     : kInstance == Instance::packets;
  First first;
  const auto load_first = [&](unsigned block) {
    first.chunk = has_few ? Packets::load_first(p, block) : PacketChunk{};
    first.ids = !has_few && p.resolves() ? Bulk::load_ids(p) : Resolver::Ids{};
    first.route = p.resolves() ? Resolved{} : Resolved::load(p.routing);
  };
  if (has_few) Packets::clear_tables(p);
  Session session(p.group, [&] {
    load_first(blockIdx.x);
    if (has_few) Packets::read_choices(p);
  });
  if (!session) return;
#pragma unroll 1
  while (session.close(run_block<kInstance>(p, session, has_few, first)))
    load_first(session.block());
}

Parameters plan_call(const GpuRouter& router, const backend::Collective& call,
                     const RoutePlan& route, const Dispatch& plan, Part part) {
  const auto row_bytes = static_cast<unsigned>(plan.row_bytes);
  const auto scale_bytes = static_cast<unsigned>(plan.scale_bytes);
  const auto scale_offset = static_cast<unsigned>(round_up(row_bytes, kVectorBytes));
  const Geometry& geometry = router.geometry;
  const Chunks packet_chunks(plan, PacketChunk::kBytes);
  const std::size_t packet_items = packet_chunks.count.value + (geometry.flat ? 1 : 0);
  Parameters p{.group = {},
               .routing = {router, call, route, plan.capacity, packet_items, part},
               .resolution = {router, route},
               .rows = call.output,
               .planes = {{call.input.data, row_bytes, call.output.data, row_bytes, 0},
                          {plan.scales, scale_bytes, plan.row_scales, scale_bytes, scale_offset}},
               .packet_chunks = packet_chunks,
               .bulk_chunks = {plan, BulkChunk::kBytes},
               .packet_items = packet_items,
               .weighted = plan.weighted,
               .weights = plan.weights,
               .row_weights = plan.row_weights,
               .row_experts = plan.row_experts};
  const std::size_t token_slots =
      geometry.top_k + std::size_t{packet_chunks.count.value} * kChunkSlots;
  // Packets pay for twice as long as in other calls, since in bulk the rows wait for a layout.
  const unsigned fit =
      Routing::most_short(router, kAllSlots - p.resolution.slots, geometry.ranks * token_slots,
                          (row_bytes + scale_bytes) / 2);
  const unsigned one_choice_a_thread = router.launcher.largest.threads >> p.routing.choice_bits;
  p.routing.short_tokens =
      smaller(fit, smaller(one_choice_a_thread, geometry.flat ? Packets::kMaskBits : fit));
  return p;
}

}  // namespace
}  // namespace dispatching

Protocol<Dispatch> load_dispatch(const GpuRouter& router) {
  using namespace dispatching;
  const Instances kernels(router, &dispatch_tokens<kForPackets>, &dispatch_tokens<kForBulk>,
                          &dispatch_tokens<Instance::either>);
  return [router, kernels, quantize = load_quantizer(router)](const backend::Collective& call,
                                                              const RoutePlan& route,
                                                              const Dispatch& plan, Part part) {
    Parameters p = plan_call(router, call, route, plan, part);
    const Geometry& geometry = router.geometry;
    if (plan.quantization != Quantization::none && part != Part::receive) {
      // No peer stores to the slots of this rank's own tokens.
      const std::size_t slot_bytes = p.routing.layout.slot_bytes;
      std::byte* slots =
          router.own_scratch + slot_bytes * geometry.max_tokens * router.launcher.group.rank;
      quantize(call, plan, route.tokens, slots);
      for (Plane& plane : p.planes) {
        plane.from = slots + plane.slot_offset;
        plane.pitch = slot_bytes;
      }
    }
    router.launcher.launch(kernels.narrowest(p.routing, /*has_lean_packets=*/geometry.flat),
                           p.routing.grid(router, p.resolution.shared_bytes()), call, p,
                           p.routing.expected_bytes(plan.row_bytes));
  };
}

}  // namespace symmem::experts::on_gpu
