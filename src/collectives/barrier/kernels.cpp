// The kernels of the barrier.
#include "collectives/list.hpp"
#include "plan/kernel_table.hpp"

namespace symmem::barrier {
namespace {

using enum plan::KernelId;

constexpr plan::KernelRow kRows[] = {
    {.operation = plan::Operation::barrier,
     .piece = plan::Piece::whole,
     .host = {flags},
     .gpu = {flags},
     .islands = {network}},
};

plan::KernelId choose(const plan::Target& target, const plan::Query& /*query*/) {
  return target.backend == plan::Backend::islands ? network : flags;
}

}  // namespace

const plan::KernelTable kKernels{kRows, &choose};

}  // namespace symmem::barrier
