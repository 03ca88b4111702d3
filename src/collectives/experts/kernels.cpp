// The kernels of a router. Ranks have different numbers of tokens, so the query's rows are
// `max_tokens`, and its piece is a row with its scales. Both halves of a transfer, and `resolve`,
// ask as the whole does.
#include "collectives/list.hpp"
#include "plan/kernel_table.hpp"

namespace symmem::experts {
namespace {

using enum plan::KernelId;

constexpr plan::KernelRow kRows[] = {
    {.operation = plan::Operation::dispatch,
     .piece = plan::Piece::whole,
     .host = {one_shot_direct},
     .gpu = {one_shot_bulk},
     .islands = {network}},
    {.operation = plan::Operation::combine,
     .piece = plan::Piece::whole,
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

}  // namespace symmem::experts
