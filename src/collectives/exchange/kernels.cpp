// The kernels of the collectives that only copy, and the choice among them.
#include "collectives/list.hpp"
#include "plan/kernel_table.hpp"

namespace symmem::exchange {
namespace {

using enum plan::KernelId;

constexpr plan::KernelRow kRows[] = {
    {.operation = plan::Operation::all_gather,
     .piece = plan::Piece::share,
     .host = {one_shot_staged, one_shot_direct},
     .gpu = {one_shot_ll, one_shot_bulk, multicast, copy_engine},
     .islands = {one_shot_packed}},
    {.operation = plan::Operation::broadcast,
     .piece = plan::Piece::whole,
     .host = {one_shot_staged, two_shot_staged, one_shot_direct, two_shot_direct},
     .gpu = {one_shot_ll, two_shot_ll, one_shot_bulk, two_shot_bulk},
     .islands = {one_shot_sliced, two_shot_sliced}},
    {.operation = plan::Operation::gather,
     .piece = plan::Piece::share,
     .host = {one_shot_staged, one_shot_direct},
     .gpu = {one_shot_ll, one_shot_bulk},
     .islands = {network}},
    {.operation = plan::Operation::scatter,
     .piece = plan::Piece::share,
     .host = {one_shot_staged, one_shot_direct},
     .gpu = {one_shot_ll, one_shot_bulk},
     .islands = {network}},
    {.operation = plan::Operation::all_to_all,
     .piece = plan::Piece::share,
     .host = {one_shot_staged, one_shot_direct},
     .gpu = {one_shot_ll, one_shot_bulk},
     .islands = {network}},
};

plan::KernelId choose(const plan::Target& target, const plan::Query& query) {
  const bool broadcasts = query.operation == plan::Operation::broadcast;
  const bool two_shot = broadcasts && wants_two_shot(target, query);
  if (target.backend == plan::Backend::host) {
    return two_shot ? two_shot_on_host(target, query.sizes) : one_shot_on_host(target, query.sizes);
  }
  if (target.backend == plan::Backend::islands) {
    if (broadcasts) return two_shot ? two_shot_sliced : one_shot_sliced;
    return query.operation == plan::Operation::all_gather ? one_shot_packed : network;
  }
  if (query.algorithm == Algorithm::multicast) return multicast;
  if (query.algorithm == Algorithm::copy_engine) return copy_engine;
  if (two_shot) return two_shot_on_gpu(target, query.sizes);
  return one_shot_on_gpu(target, query.sizes, broadcasts ? plan::Piece::whole : plan::Piece::share);
}

}  // namespace

const plan::KernelTable kKernels{kRows, &choose};

}  // namespace symmem::exchange
