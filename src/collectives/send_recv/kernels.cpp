// The kernels of send and receive.
#include "collectives/list.hpp"
#include "plan/only_kernel.hpp"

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

}  // namespace

const plan::KernelTable kKernels{kRows, &plan::only_kernel<kRows>};

}  // namespace symmem::send_recv
