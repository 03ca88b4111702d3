// The instances of a reduction kernel. Those for fp32, fp16 and bf16 have their
// arithmetic inline, and all else shares instances that choose it at run time. A group loads those
// for its own size.
#pragma once

#include <cstdint>
#include <type_traits>

#include <symmem/device/reduction.cuh>

#include "backend/gpu/by_float.hpp"
#include "base/common_floats.hpp"
#include "collectives/reduction/gpu/protocols.hpp"

namespace symmem::reduction {

/// A packet's words must hold whole elements.
template <class Reduction>
using WordFor = std::conditional_t<Reduction::kLargestElement <= 4, std::uint32_t, std::uint64_t>;

template <class Reduction>
Reduction arithmetic_of(const plan::Reduction& plan) {
  if constexpr (std::is_same_v<Reduction, device::Identity>) {
    return {};
  } else if constexpr (requires { Reduction::type; }) {
    return {plan.type, plan.op, plan.sources.count};
  } else if constexpr (std::is_same_v<decltype(Reduction::op), device::SumOrAverage>) {
    return {{plan.op == ReduceOp::avg}, plan.sources.count};
  } else {
    return {{plan.op}, {}};
  }
}

/// A small call notices each jump to its arithmetic, and its words must suit its elements.
enum class Sizes { small, large };

/// `Instance<Reduction, kMost>::load(launcher)` gives a protocol.
template <template <class, int> class Instance, Sizes kSizes, int kMost>
Protocol specialize_reduction(const gpu::Launcher& launcher) {
  using namespace device;
  constexpr bool kSmall = kSizes == Sizes::small;
  using Narrow = AnyReduction<1, kSmall ? 4 : 8>;
  using Wide = AnyReduction<kSmall ? 8 : 1, 8>;
  const gpu::ByFloat<Protocol> sums(
      [&]<class T>(T) { return Instance<Reduction<T, SumOrAverage>, kMost>::load(launcher); });
  const gpu::ByFloat<Protocol> others([&]<class T>(T) {
    constexpr bool kInline = kSmall && GroupSize<kMost>::kUnrolled;
    return Instance<std::conditional_t<kInline, Reduction<T, ProductOrExtreme>, Narrow>,
                    kMost>::load(launcher);
  });
  return [=, narrow = Instance<Narrow, kMost>::load(launcher),
          wide = Instance<Wide, kMost>::load(launcher)](const backend::Collective& call,
                                                        const plan::Reduction& plan) {
    if (is_common_float(plan.type)) {
      const bool adds = plan.op == ReduceOp::sum || plan.op == ReduceOp::avg;
      (adds ? sums : others)[plan.type](call, plan);
    } else {
      (size_of(plan.type) <= 4 ? narrow : wide)(call, plan);
    }
  };
}

template <template <class, int> class Instance, Sizes kSizes>
Protocol specialize(const gpu::Launcher& launcher) {
  return device::dispatch_group_size(launcher.group.size, [&](auto most) {
    return specialize_reduction<Instance, kSizes, decltype(most)::value>(launcher);
  });
}

}  // namespace symmem::reduction
