// The kernels of multicast.cuh, on a real switch.

#include "backend/gpu/by_float.hpp"
#include "collectives/reduction/gpu/multicast.cuh"
#include "collectives/reduction/gpu/protocols.hpp"

namespace symmem::reduction {

Protocol load_multicast(const gpu::Launcher& launcher) {
  using device::NvSwitch;
  const gpu::ByFloat<gpu::Kernel> in_place(
      [&]<class T>(T) { return launcher.load_dependent(&multicast_in_place<T, NvSwitch>); });
  const gpu::ByFloat<gpu::Kernel> one_shot(
      [&]<class T>(T) { return launcher.load_dependent(&multicast_one_shot<T, NvSwitch>); });
  return [=](const backend::Collective& call, const plan::Reduction& plan) {
    launcher.launch(
        (plan.delivers() ? in_place : one_shot)[plan.type],
        launcher.spread(plan.longest() / sizeof(device::Vector)), call,
        device::Multicast<NvSwitch>{
            {}, {call.input.multicast}, plan.slice(launcher.group.rank), call.output.data},
        plan.longest());
  };
}

}  // namespace symmem::reduction
