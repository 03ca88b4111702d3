// packet_all_reduce.cu for the usual sums, in dense packets.

#include <cstddef>
#include <span>

#include "backend/gpu/protocols.hpp"
#include "collectives/reduction/gpu/dense.cuh"
#include "collectives/reduction/gpu/usual_sums.cuh"

namespace symmem::gpu {
namespace dense {
namespace {

template <class T, int kRanks, bool kAligned>
__global__ void __launch_bounds__(kMaxPacketThreads, 1)
    sum_in_one_shot(const __grid_constant__ Parameters p) {
  const auto fetch = [&](unsigned triple) { return load_triple<kAligned>(p, triple); };
  const auto push = [&](const Session& call, unsigned triple, Triple data) {
    send_to_peers<kRanks>(call, p, first_of(triple, kRanks), data);
  };
  const auto reduce = [&](const Session& call, unsigned triple) {
    Triple data = fetch(triple);
    if (!sum<T, kRanks>(call, first_of(triple, kRanks), data)) return false;
    store_triple<kAligned>(p, triple, data);
    return true;
  };
  run_packets(p.group, {p.items, p.items}, fetch, push, reduce);
}

}  // namespace
}  // namespace dense

Protocol<plan::Reduction> load_dense_one_shot(const Launcher& launcher,
                                              std::span<std::byte* const> workspaces) {
  if (!is_usual_size(launcher.group.size)) return {};
  const UsualKernels kernels(launcher, []<class T>(T, auto size, auto aligned) {
    return &dense::sum_in_one_shot<T, decltype(size)::value, decltype(aligned)::value>;
  });
  const dense::Parameters common(launcher.group, workspaces);
  return [=](const backend::Collective& call, const plan::Reduction& reduction) {
    const dense::Parameters p = common.with(call, reduction.slices.total, 1);
    launcher.launch(kernels.choose(call, reduction, sizeof(unsigned)),
                    launcher.spread_packets(p.items), call, p);
  };
}

}  // namespace symmem::gpu
