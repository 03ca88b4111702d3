// The kernels of the uneven all-to-all. No rank knows the sizes of the others, so none chooses by
// size.
#include "collectives/list.hpp"
#include "plan/kernel_table.hpp"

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

plan::KernelId choose(const plan::Target& target, const plan::Query& /*query*/) {
  if (target.backend == plan::Backend::host) return one_shot_direct;
  return target.backend == plan::Backend::gpu ? one_shot_bulk : network;
}

}  // namespace

const plan::KernelTable kKernels{kRows, &choose};

}  // namespace symmem::all_to_all_uneven
