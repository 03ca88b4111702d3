// Any `plan::Exchange`, by the protocol of ll.cuh.

#include "collectives/exchange/gpu/ll.cuh"
#include "collectives/exchange/gpu/protocols.hpp"

namespace symmem::exchange {
namespace ll {
namespace {

template <int kMost, int kInputs>
struct Parameters {
  GroupHandle group;
  Items items;
  PeerSet<kMost> receivers;
  PeerSet<kMost> senders;
  Pieces<kInputs> input;
  Pieces<kMost> output;
};

template <int kMost>
constexpr int kThreads = packet_threads<Word, kMost>(/*batches=*/2);

template <int kMost, int kInputs>
__global__ void __launch_bounds__(kThreads<kMost>, 1)
    exchange_ll(const __grid_constant__ Parameters<kMost, kInputs> parameter) {
  const auto& p = device::grid_constant(parameter);
  const Route<kMost, kInputs> route{p.input, p.output};
  run_packets(
      p.group, p.items, [&](unsigned item) { return route.fetch(item); },
      [&](const Session& session, unsigned item, const auto& fetched) {
        route.push(session, p.receivers, item, fetched);
      },
      [&](const Session& session, unsigned item) {
        return route.unpack(session, p.senders, item, load_item<Word>(p.input, 0, item));
      });
}

template <int kMost, int kInputs>
Protocol load(const gpu::Launcher& launcher) {
  return [=, kernel = launcher.load_dependent(&exchange_ll<kMost, kInputs>)](
             const backend::Collective& call, const plan::Exchange& plan) {
    const GroupHandle& group = launcher.group;
    const auto items = static_cast<unsigned>(packet_items(plan.places.longest, sizeof(Word)));
    Parameters<kMost, kInputs> p{.group = {},
                                 .items = {plan.senders.contains(group.rank) ? items : 0,
                                           plan.receivers.contains(group.rank) ? items : 0},
                                 .receivers = PeerSet<kMost>::receivers(group, plan.receivers),
                                 .senders = PeerSet<kMost>::senders(group, plan.senders),
                                 .input = Pieces<kInputs>::at(call.input.data),
                                 .output = Pieces<kMost>::at(call.output.data)};
    for (int peer = 0; peer < group.size; ++peer) {
      if (plan.receivers.contains(peer))
        p.input.set(kInputs == 1 ? 0 : steps_to(group, peer), plan.source(group.rank, peer));
      p.output.set(peer, plan.destination(peer, group.rank));
    }
    launcher.launch(kernel, launcher.spread(items, kThreads<kMost>), call, p);
  };
}

}  // namespace
}  // namespace ll

Protocol load_ll(const gpu::Launcher& launcher) {
  return device::dispatch_group_size(
      launcher.group.size, [&]<int kMost>(std::integral_constant<int, kMost>) -> Protocol {
        return [alike = ll::load<kMost, 1>(launcher), distinct = ll::load<kMost, kMost>(launcher)](
                   const backend::Collective& call, const plan::Exchange& plan) {
          (plan.input_stride == 0 ? alike : distinct)(call, plan);
        };
      });
}

}  // namespace symmem::exchange
