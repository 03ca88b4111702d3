// The instances of a reduction kernel. Sums and averages of fp32, fp16 and bf16 have their
// arithmetic inline, and all else shares instances that choose it at run time. A group loads those
// for its own size.
#pragma once

#include <cstdint>
#include <type_traits>

#include <symmem/device/reduction.cuh>

#include "collectives/reduction/gpu/protocols.hpp"

namespace symmem::reduction {

template <class T>
using Additive = device::Reduction<T, device::SumOrAverage>;

/// A packet's words must hold whole elements.
template <class Reduction>
using WordFor = std::conditional_t<Reduction::kLargestElement <= 4, std::uint32_t, std::uint64_t>;

template <class Reduction>
Reduction arithmetic_of(const plan::Reduction& plan) {
  if constexpr (std::is_same_v<Reduction, device::Identity>) {
    return {};
  } else if constexpr (requires { Reduction::type; }) {
    return {plan.type, plan.op, plan.sources.count};
  } else {
    return {{plan.op == ReduceOp::avg}, plan.sources.count};
  }
}

/// `Instance<Reduction, kMost>::load(launcher)` gives a protocol. `Narrow` takes the other elements
/// of up to 4 bytes, and `Wide` those of 8.
template <template <class, int> class Instance, class Narrow, class Wide>
Protocol specialize(const gpu::Launcher& launcher) {
  return device::dispatch_group_size(
      launcher.group.size, [&]<int kMost>(std::integral_constant<int, kMost>) -> Protocol {
        return [float32 = Instance<Additive<float>, kMost>::load(launcher),
                float16 = Instance<Additive<Float16>, kMost>::load(launcher),
                bfloat16 = Instance<Additive<BFloat16>, kMost>::load(launcher),
                narrow = Instance<Narrow, kMost>::load(launcher),
                wide = Instance<Wide, kMost>::load(launcher)](const backend::Collective& call,
                                                              const plan::Reduction& plan) {
          const bool adds = plan.op == ReduceOp::sum || plan.op == ReduceOp::avg;
          const Protocol& protocol = adds && plan.type == DataType::bfloat16  ? bfloat16
                                     : adds && plan.type == DataType::float16 ? float16
                                     : adds && plan.type == DataType::float32 ? float32
                                     : size_of(plan.type) <= 4                ? narrow
                                                                              : wide;
          protocol(call, plan);
        };
      });
}

}  // namespace symmem::reduction
