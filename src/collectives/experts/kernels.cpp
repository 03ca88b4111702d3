// The kernels of a router. Ranks have different numbers of tokens, so the query's rows are
// `max_tokens`, and its piece is a row with its scales. Both halves of a transfer, and `resolve`,
// ask as the whole does.
#include "collectives/list.hpp"
#include "plan/only_kernel.hpp"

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

}  // namespace

const plan::KernelTable kKernels{kRows, &plan::only_kernel<kRows>};

}  // namespace symmem::experts
