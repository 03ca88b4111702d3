// Any `plan::Exchange`, by the protocol of bulk.cuh.

#include <algorithm>

#include "collectives/exchange/gpu/bulk.cuh"
#include "collectives/exchange/gpu/protocols.hpp"

namespace symmem::exchange {
namespace bulk {
namespace {

struct Parameters {
  GroupHandle group;
  Operand input;
  Operand output;
  plan::Exchange plan;
  std::size_t bounds[kMaxGpuRanks + 1];  // Uneven places lie here, so that a graph keeps them.

  [[nodiscard]] __device__ Range place(int sender, int receiver) const {
    if (!plan.senders.contains(sender) || !plan.receivers.contains(receiver)) return {};
    if (plan.places.bounds == nullptr) return plan.places[sender];
    return {bounds[sender], bounds[sender + 1] - bounds[sender]};
  }
};

__device__ __forceinline__ bool run_block(const Parameters& p, const Session& session) {
  __shared__ Links links;
  const GroupHandle& group = p.group;
  SessionBarrier barrier(session);
  const int peer = session.has_peer() ? Session::peer() : group.rank;
  const Operand outgoing = p.input + peer * p.plan.input_stride;
  const Range place = p.place(peer, group.rank);
  const Operand incoming = p.output + place.offset;
  Negotiation<2> negotiation(session, {outgoing, incoming});
  if (!negotiation.receive()) return false;

  const Route route = negotiation.is_shared(1)   ? Route::push
                      : negotiation.is_shared(0) ? Route::pull
                                                 : Route::staged;
  if (session.has_peer()) {
    links.set(group, route, {outgoing.data, p.place(group.rank, peer).bytes},
              {incoming.data, place.bytes},
              route == Route::push ? negotiation.theirs(1) : negotiation.theirs(0));
  }
  const bool uniform = p.plan.input_stride == 0 && p.plan.receivers.count == group.size;
  return move_pieces(session, links, {route, uniform, p.plan.places.longest}, barrier);
}

__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    exchange_bulk(const __grid_constant__ Parameters parameter) {
  const auto& p = grid_constant(parameter);
  run_collective(p.group, [&](const Session& session) { return run_block(p, session); });
}

}  // namespace
}  // namespace bulk

Protocol load_bulk(const gpu::Launcher& launcher) {
  return [=, kernel = launcher.load_dependent(&bulk::exchange_bulk)](
             const backend::Collective& call, const plan::Exchange& plan) {
    const int ranks = launcher.group.size;
    bulk::Parameters p{{}, call.input, call.output, plan, {}};
    if (plan.places.bounds != nullptr) std::copy_n(plan.places.bounds, ranks + 1, p.bounds);
    const std::size_t bytes = plan.places.longest * ranks;
    launcher.launch(kernel, launcher.spread_loads(bytes), call, p, bytes);
  };
}

}  // namespace symmem::exchange
