// The kernel of multicast.cuh, on a real switch.

#include "collectives/exchange/gpu/multicast.cuh"
#include "collectives/exchange/gpu/protocols.hpp"

namespace symmem::exchange {

Protocol load_multicast(const gpu::Launcher& launcher) {
  using device::NvSwitch;
  return [=, kernel = launcher.load_dependent(&multicast_all_gather<NvSwitch>)](
             const backend::Collective& call, const plan::Exchange& plan) {
    launcher.launch(
        kernel, launcher.spread(plan.places.longest / sizeof(device::Vector)), call,
        device::Multicast<NvSwitch>{
            {}, {call.output.multicast}, plan.places[launcher.group.rank], call.input.data},
        plan.places.longest);
  };
}

}  // namespace symmem::exchange
