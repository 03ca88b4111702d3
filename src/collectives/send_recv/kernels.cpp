// The kernels of send and receive.
#include "collectives/list.hpp"
#include "plan/kernel_table.hpp"

namespace symmem::send_recv {
namespace {

using enum plan::KernelId;

constexpr plan::KernelRow kRows[] = {
    {.operation = plan::Operation::send,
     .piece = plan::Piece::whole,
     .host = {ring},
     .gpu = {ring},
     .islands = {network}},
    {.operation = plan::Operation::recv,
     .piece = plan::Piece::whole,
     .host = {ring},
     .gpu = {ring},
     .islands = {network}},
    {.operation = plan::Operation::send_recv,
     .piece = plan::Piece::whole,
     .host = {ring},
     .gpu = {ring},
     .islands = {network}},
};

plan::KernelId choose(const plan::Target& target, const plan::Query& /*query*/) {
  return target.backend == plan::Backend::islands ? network : ring;
}

}  // namespace

const plan::KernelTable kKernels{kRows, &choose};

}  // namespace symmem::send_recv
