// The kernels of multicast.cuh, on a real switch.

#include <symmem/device/multimem.cuh>

#include "backend/gpu/protocols.hpp"
#include "collectives/reduction/gpu/multicast.cuh"
#include "collectives/reduction/gpu/reduction_kernels.cuh"

namespace symmem::gpu {
namespace {

namespace multimem = device::multimem;

/// Code for GPUs before sm_90 is never launched: there, set-up gives no buffer a multicast address.
struct NvSwitch {
  std::byte* address;

  template <class T>
  [[nodiscard]] __device__ device::Vector load_sum(std::size_t offset) const {
    if constexpr (multimem::kAvailable)
      return multimem::load_sum<T>(detail::as<device::Vector>(address + offset));
    return {};
  }

  __device__ void store(std::size_t offset, device::Vector vector) const {
    if constexpr (multimem::kAvailable)
      multimem::store(detail::as<device::Vector>(address + offset), vector);
  }

  __device__ static void fence() { multimem::fence(); }
};

struct AllReduceKernels {
  Kernel in_place;
  Kernel one_shot;
};

template <class T>
AllReduceKernels load_kernels(const Launcher& launcher) {
  return {launcher.load_dependent(&multicast_all_reduce_in_place<T, NvSwitch>),
          launcher.load_dependent(&multicast_all_reduce_one_shot<T, NvSwitch>)};
}

}  // namespace

Protocol<plan::Reduction> load_multicast_all_reduce(const Launcher& launcher) {
  const ByFloat<AllReduceKernels> kernels([&]<class T>(T) { return load_kernels<T>(launcher); });
  return [=](const backend::Collective& call, const plan::Reduction& reduction) {
    const AllReduceKernels& pair = kernels[reduction.type];
    launcher.launch(
        reduction.delivers() ? pair.in_place : pair.one_shot,
        launcher.spread(reduction.longest() / sizeof(device::Vector)), call,
        Multicast<NvSwitch>{
            {}, {call.input.multicast}, reduction.slice(launcher.group.rank), call.output.data},
        reduction.longest());
  };
}

Protocol<plan::Exchange> load_multicast_all_gather(const Launcher& launcher) {
  const Kernel kernel = launcher.load_dependent(&multicast_all_gather<NvSwitch>);
  return [=](const backend::Collective& call, const plan::Exchange& exchange) {
    launcher.launch(
        kernel, launcher.spread(exchange.places.longest / sizeof(device::Vector)), call,
        Multicast<NvSwitch>{
            {}, {call.output.multicast}, exchange.places[launcher.group.rank], call.input.data},
        exchange.places.longest);
  };
}

}  // namespace symmem::gpu
