// The kernels of bulk.cuh in which the ranks do the sums.

#include <array>
#include <utility>

#include "backend/gpu/by_float.hpp"
#include "collectives/rms_norm/gpu/bulk.cuh"
#include "collectives/rms_norm/gpu/protocols.hpp"

namespace symmem::rms_norm {
namespace bulk {
namespace {

/// In order of preference.
template <bool kDynamic>
constexpr auto kVariants = [] {
  if constexpr (!arch::kSpecializes) {
    return std::array{Variant{0, true}, Variant{0, false}};
  } else if constexpr (kDynamic) {  // The loop that prefetches two sources would spill.
    return std::array{Variant{1, true}, Variant{0, true}, Variant{0, false}};
  } else {
    return std::array{Variant{1, true}, Variant{2, true}, Variant{4, true},
                      Variant{8, true}, Variant{0, true}, Variant{0, false}};
  }
}();

template <class T, bool kDynamic, std::size_t... kIndex>
auto load_variants(const gpu::Launcher& launcher, std::index_sequence<kIndex...> /*indices*/) {
  return std::array{launcher.load_dependent(
      &all_reduce_rms_norm<T, kVariants<kDynamic>[kIndex].sources,
                           kVariants<kDynamic>[kIndex].whole, kDynamic>)...};
}

template <bool kDynamic>
Protocol load(const gpu::Launcher& launcher) {
  constexpr std::size_t kCount = kVariants<kDynamic>.size();
  const gpu::ByFloat<std::array<gpu::Kernel, kCount>> kernels([&]<class T>(T) {
    return load_variants<T, kDynamic>(launcher, std::make_index_sequence<kCount>());
  });
  return [=](const backend::Collective& call, const Norm& operands) {
    const auto [grid, parameters] =
        plan_launch(launcher.largest, launcher.group.size, call, operands);
    const int ranks = launcher.group.size;
    // The variant of one source is for two-shots alone.
    const int sources = parameters.owner_rows != 0 ? 1 : ranks == 1 ? 0 : ranks;
    const std::size_t variant = choose_variant(kVariants<kDynamic>, parameters, sources);
    launcher.launch(kernels[call.signature.type][variant], grid, call, parameters,
                    operands.tokens * parameters.norm.row_bytes * ranks);
  };
}

}  // namespace
}  // namespace bulk

Protocol load_bulk(const gpu::Launcher& launcher) {
  return by_scaling(bulk::load<false>(launcher), bulk::load<true>(launcher));
}

}  // namespace symmem::rms_norm
