// The kernels of the fused norm, and the choice among them.
#include "collectives/list.hpp"
#include "plan/kernel_table.hpp"

namespace symmem::rms_norm {
namespace {

using enum plan::KernelId;

constexpr plan::KernelRow kRows[] = {
    {.operation = plan::Operation::all_reduce_rms_norm,
     .piece = plan::Piece::whole,
     .host = {one_shot_staged, two_shot_staged, one_shot_direct, two_shot_direct},
     .gpu = {one_shot_bulk, two_shot_bulk},
     .islands = {one_shot_sliced, two_shot_sliced}},
};

plan::KernelId choose(const plan::Target& target, const plan::Query& query) {
  const bool two_shot = wants_two_shot(target, query);
  if (target.backend == plan::Backend::host) {
    return two_shot ? two_shot_on_host(target, query.sizes) : one_shot_on_host(target, query.sizes);
  }
  if (target.backend == plan::Backend::gpu) return two_shot ? two_shot_bulk : one_shot_bulk;
  return two_shot ? two_shot_sliced : one_shot_sliced;
}

}  // namespace

const plan::KernelTable kKernels{kRows, &choose};

}  // namespace symmem::rms_norm
