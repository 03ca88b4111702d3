// Symmetric memory for GPUs that cannot reach each other's: page-locked host memory, which all map.
#pragma once

#include <memory>

#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/sharing_mode.hpp"
#include "backend/window.hpp"

namespace symmem::gpu {

/// What it allocates is host memory. What a rank has already, no peer can map.
std::unique_ptr<backend::Mapper> make_host_memory_mapper(Gpu& gpu, SharingMode mode);

}  // namespace symmem::gpu
