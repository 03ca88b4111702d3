// packet_reduction.cu's two-shot for the usual sums, in dense packets.
//
// A warp takes one run of triples for each rank, and pushes it to that rank. It sums the run that
// this rank owns, pushes the sum to every peer, and stores all ranks' sums. Two link crossings and
// no fence. A thread overwrites only what it has read itself, so it works in place.

#include <cstddef>
#include <span>

#include "backend/gpu/protocols.hpp"
#include "collectives/reduction/gpu/dense.cuh"
#include "collectives/reduction/gpu/usual_sums.cuh"

namespace symmem::gpu {
namespace dense {
namespace {

/// With a packet from each of more ranks, a thread needs the registers of a bulk kernel.
constexpr int kMostLightRanks = 4;

template <int kRanks>
struct Summands {
  Triple by_step[kRanks - 1];  // To their owner.
};

/// An item is one triple of each owner's.
template <class T, int kRanks, bool kAligned>
__global__ void __launch_bounds__(kRanks <= kMostLightRanks ? kMaxPacketThreads : kMaxThreads, 1)
    sum_in_two_shots(const __grid_constant__ Parameters p) {
  const auto triple_of = [](unsigned item, int owner) {
    return first_of(item, kRanks) + owner * kPacketRun;
  };
  const auto sum_slot = [](unsigned item) { return first_of(item, 2 * kRanks); };
  const auto summand_slot = [&](unsigned item) { return sum_slot(item) + kRanks * kPacketRun; };

  const auto fetch = [&](unsigned item) {
    Summands<kRanks> summands;
#pragma unroll
    for (int step = 1; step < kRanks; ++step) {
      const int owner = (p.group.rank + step) & (kRanks - 1);
      summands.by_step[step - 1] = load_triple<kAligned>(p, triple_of(item, owner));
    }
    return summands;
  };
  const auto push = [&](const Session& call, unsigned item, const Summands<kRanks>& summands) {
#pragma unroll
    for (int step = 1; step < kRanks; ++step)
      send(call, p, step, summand_slot(item), summands.by_step[step - 1]);
  };
  const auto reduce_and_gather = [&](const Session& call, unsigned item) {
    Triple data = load_triple<kAligned>(p, triple_of(item, p.group.rank));
    if (!sum<T, kRanks>(call, summand_slot(item), data)) return false;
    send_to_peers<kRanks>(call, p, sum_slot(item), data);
    detail::jitter(p.group);

    // A leader that started the item again would send to peers that may have finished and left.
    Packet sums[kRanks];
    if (!receive<Session::Awaited::replies>(call, sum_slot(item), data, sums)) return false;
#pragma unroll
    for (int owner = 0; owner < kRanks; ++owner)
      store_triple<kAligned>(p, triple_of(item, owner), triple_in(sums[owner]));
    return true;
  };
  run_packets(p.group, {p.items, p.items}, fetch, push, reduce_and_gather);
}

}  // namespace
}  // namespace dense

Protocol<plan::Reduction> load_dense_two_shot(const Launcher& launcher,
                                              std::span<std::byte* const> workspaces) {
  const int ranks = launcher.group.size;
  if (!is_usual_size(ranks)) return {};
  const UsualKernels kernels(launcher, []<class T>(T, auto size, auto aligned) {
    return &dense::sum_in_two_shots<T, decltype(size)::value, decltype(aligned)::value>;
  });
  const dense::Parameters common(launcher.group, workspaces);
  return [=](const backend::Collective& call, const plan::Reduction& reduction) {
    const dense::Parameters p = common.with(call, reduction.slices.total, ranks);
    const Grid grid = ranks <= dense::kMostLightRanks ? launcher.spread_packets(p.items)
                                                      : launcher.spread(p.items);
    launcher.launch(kernels.choose(call, reduction, sizeof(unsigned)), grid, call, p);
  };
}

}  // namespace symmem::gpu
