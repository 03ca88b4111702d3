// The kernel matrix of the all-reduces that `is_usual_sum` accepts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "backend/gpu/protocols.hpp"
#include "collectives/reduction/gpu/reduction_kernels.cuh"

namespace symmem::gpu {

/// For each type, a kernel for aligned operands and one for any. They speak one protocol, so each
/// rank chooses for itself.
class UsualKernels {
 public:
  /// `select(T{}, ranks, aligned)` takes two constants, and gives a kernel that calls
  /// `await_stream`.
  template <class Select>
  UsualKernels(const Launcher& launcher, Select select)
      : aligned_(load(launcher, select, std::true_type{})),
        any_(load(launcher, select, std::false_type{})) {}

  /// The aligned one needs both operands and their length to be multiples of `unit`.
  [[nodiscard]] const Kernel& choose(const backend::Collective& call,
                                     const plan::Reduction& reduction, std::size_t unit) const {
    const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(call.input.data) |
                                reinterpret_cast<std::uintptr_t>(call.output.data) |
                                reduction.slices.total;
    return (bits % unit == 0 ? aligned_ : any_)[reduction.type];
  }

 private:
  template <class Select, class Aligned>
  static ByFloat<Kernel> load(const Launcher& launcher, Select select, Aligned aligned) {
    return ByFloat<Kernel>([&](auto type) {
      const int ranks = launcher.group.size;
      return launcher.load_dependent(
          ranks == 2   ? select(type, std::integral_constant<int, 2>{}, aligned)
          : ranks == 4 ? select(type, std::integral_constant<int, 4>{}, aligned)
                       : select(type, std::integral_constant<int, 8>{}, aligned));
    });
  }

  ByFloat<Kernel> aligned_;
  ByFloat<Kernel> any_;
};

}  // namespace symmem::gpu
