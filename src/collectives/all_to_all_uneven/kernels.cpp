// The kernels of the uneven all-to-all. No rank knows the sizes of the others, so none chooses by
// size.
#include "collectives/list.hpp"
#include "plan/only_kernel.hpp"

namespace symmem::all_to_all_uneven {
namespace {

using enum plan::KernelId;

constexpr plan::KernelRow kRows[] = {
    {.operation = plan::Operation::all_to_all_uneven,
     .piece = plan::Piece::share,
     .host = {one_shot_direct},
     .gpu = {one_shot_bulk},
     .islands = {network}},
};

}  // namespace

const plan::KernelTable kKernels{kRows, &plan::only_kernel<kRows>};

}  // namespace symmem::all_to_all_uneven
