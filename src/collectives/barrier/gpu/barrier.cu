// The barrier on a GPU.

#include <symmem/device/session.cuh>

#include "collectives/barrier/gpu/protocols.hpp"

namespace symmem::barrier {
namespace {

struct BarrierParameters {
  GroupHandle group;
};

/// The headers are the barrier. Earlier kernels may have written to peers, so fences go round them.
__global__ void collective_barrier(const __grid_constant__ BarrierParameters parameter) {
  const auto& p = device::grid_constant(parameter);
  device::Session session(p.group);
  if (!session) return;
  device::fence();
  session.announce();
  const bool ok = session.check_signature();
  device::fence();
  session.close(ok);
}

}  // namespace

Protocol load_protocol(const gpu::Launcher& launcher) {
  return [=, kernel = launcher.load(&collective_barrier)](const backend::Call& call) {
    launcher.launch(kernel, launcher.spread(0), call, BarrierParameters{});
  };
}

}  // namespace symmem::barrier
