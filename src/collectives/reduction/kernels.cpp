// The kernels of all-reduce, reduce and reduce-scatter, and the choice among them.
#include "collectives/list.hpp"
#include "plan/kernel_table.hpp"

namespace symmem::reduction {
namespace {

using enum plan::KernelId;

constexpr plan::KernelRow kRows[] = {
    {.operation = plan::Operation::all_reduce,
     .piece = plan::Piece::whole,
     .host = {one_shot_staged, two_shot_staged, one_shot_direct, two_shot_direct},
     .gpu = {one_shot_ll, two_shot_ll, one_shot_bulk, two_shot_bulk, multicast},
     .islands = {one_shot_sliced, two_shot_sliced}},
    {.operation = plan::Operation::reduce,
     .piece = plan::Piece::whole,
     .host = {one_shot_staged, two_shot_staged, one_shot_direct, two_shot_direct},
     .gpu = {one_shot_ll, two_shot_ll, one_shot_bulk, two_shot_bulk},
     .islands = {one_shot_sliced, two_shot_sliced}},
    {.operation = plan::Operation::reduce_scatter,
     .piece = plan::Piece::share,
     .host = {one_shot_staged, one_shot_direct},
     .gpu = {one_shot_ll, one_shot_bulk, multicast},
     .islands = {one_shot_packed}},
};

plan::KernelId choose(const plan::Target& target, const plan::Query& query) {
  const bool scatters = query.operation == plan::Operation::reduce_scatter;
  const bool two_shot = !scatters && wants_two_shot(target, query);
  if (target.backend == plan::Backend::host) {
    return two_shot ? two_shot_on_host(target, query.sizes) : one_shot_on_host(target, query.sizes);
  }
  if (target.backend == plan::Backend::islands) {
    if (scatters) return one_shot_packed;
    return two_shot ? two_shot_sliced : one_shot_sliced;
  }
  if (query.algorithm == Algorithm::multicast) return multicast;
  if (two_shot) {
    const plan::KernelId kernel = two_shot_on_gpu(target, query.sizes);
    const bool spreads = query.operation == plan::Operation::all_reduce;
    return kernel == two_shot_bulk && spreads && gains_by_multicast(target, query) ? multicast
                                                                                   : kernel;
  }
  return one_shot_on_gpu(target, query.sizes, scatters ? plan::Piece::share : plan::Piece::whole);
}

}  // namespace

const plan::KernelTable kKernels{kRows, &choose};

}  // namespace symmem::reduction
