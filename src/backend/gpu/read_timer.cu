// Lets the host compare the GPU's timer with its own clock.

#include <symmem/device/arch/isa.cuh>

#include "backend/gpu/protocols.hpp"

namespace symmem::gpu {
namespace {

__global__ void read_timer(std::uint64_t* time) { *time = detail::isa::global_nanoseconds(); }

}  // namespace

const void* read_timer_kernel() { return reinterpret_cast<const void*>(&read_timer); }

}  // namespace symmem::gpu
