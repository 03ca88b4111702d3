// The kernels of bulk.cuh in which a real switch does the sums.

#include <array>

#include "backend/gpu/by_float.hpp"
#include "collectives/rms_norm/gpu/bulk.cuh"
#include "collectives/rms_norm/gpu/protocols.hpp"

namespace symmem::rms_norm {
namespace bulk {
namespace {

template <class T, bool kDynamic, std::size_t kIndex>
gpu::Kernel load_multicast_variant(const gpu::Launcher& launcher) {
  constexpr Variant kVariant = kMulticastVariants[kIndex];
  return launcher.load_dependent(
      &rms_norm_multicast<T, kVariant.sources, kVariant.whole, kDynamic, NvSwitch>);
}

template <bool kDynamic>
Protocol load_multicast(const gpu::Launcher& launcher, std::byte* staging) {
  const gpu::ByFloat<std::array<gpu::Kernel, kMulticastVariants.size()>> kernels([&]<class T>(T) {
    return std::array{load_multicast_variant<T, kDynamic, 0>(launcher),
                      load_multicast_variant<T, kDynamic, 1>(launcher)};
  });
  return [=](const backend::Collective& call, const Norm& operands) {
    const auto [grid, parameters] =
        plan_launch(launcher.largest, launcher.group.size, call, operands);
    const std::size_t variant = choose_variant(kMulticastVariants, parameters, 1);
    launcher.launch(kernels[call.signature.type][variant], grid, call,
                    by_multicast(parameters, staging), operands.tokens * parameters.norm.row_bytes);
  };
}

}  // namespace
}  // namespace bulk

Protocol load_multicast(const gpu::Launcher& launcher, std::byte* staging) {
  if (staging == nullptr) return {};
  return by_scaling(bulk::load_multicast<false>(launcher, staging),
                    bulk::load_multicast<true>(launcher, staging));
}

}  // namespace symmem::rms_norm
