// The kernels of the barrier.
#include "collectives/list.hpp"
#include "plan/only_kernel.hpp"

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

}  // namespace

const plan::KernelTable kKernels{kRows, &plan::only_kernel<kRows>};

}  // namespace symmem::barrier
