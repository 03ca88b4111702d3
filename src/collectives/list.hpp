// The list of collectives. Each has a folder here, and a namespace, of its name:
//
//     call.cpp      the public calls, which check their arguments and make a plan
//     kernels.cpp   `kKernels`: the table of kernels, and the choice among them
//     form.hpp      `Form`: the interface that runs the plan
//     host.cpp      `kHostRecipe`: the form for the host
//     islands.cpp   `kIslandsRecipe`: the form for a group of several islands
//     gpu/form.cpp  `kGpuRecipe`: the form for a GPU, beside its kernels
#pragma once

#include <span>

#include "backend/form.hpp"
#include "plan/kernel_table.hpp"

// clang-format off
#define SYMMEM_FOR_EACH_COLLECTIVE(ROW) \
  ROW(barrier)                          \
  ROW(reduction)                        \
  ROW(rms_norm)                         \
  ROW(exchange)                         \
  ROW(all_to_all_uneven)                \
  ROW(experts)                          \
  ROW(send_recv)
// clang-format on

namespace symmem {

namespace host {
class Engine;
}
namespace gpu {
class Engine;
}
namespace islands {
class Engine;
}

#define SYMMEM_ROW(name)                                        \
  namespace name {                                              \
  extern const plan::KernelTable kKernels;                      \
  extern const backend::Recipe<host::Engine> kHostRecipe;       \
  extern const backend::Recipe<gpu::Engine> kGpuRecipe;         \
  extern const backend::Recipe<islands::Engine> kIslandsRecipe; \
  }
SYMMEM_FOR_EACH_COLLECTIVE(SYMMEM_ROW)
#undef SYMMEM_ROW

/// Every collective's table.
std::span<const plan::KernelTable* const> kernel_tables();

}  // namespace symmem
