// The choice of a kernel where there is none to make.
#pragma once

#include <algorithm>

#include "plan/kernel_table.hpp"

namespace symmem::plan {

consteval KernelId first_of(KernelSet kernels) {
  const auto is_member = [&](KernelId kernel) { return kernels.contains(kernel); };
  return std::ranges::find_if(kKernelNames, is_member, &KernelName::id)->id;
}

/// The `choose` of a table whose `Rows` all have the same single kernel on each back end.
template <const auto& Rows>
KernelId only_kernel(const Target& target, const Query& /*query*/) {
  if (target.backend == Backend::host) return first_of(Rows[0].host);
  return target.backend == Backend::gpu ? first_of(Rows[0].gpu) : first_of(Rows[0].islands);
}

}  // namespace symmem::plan
