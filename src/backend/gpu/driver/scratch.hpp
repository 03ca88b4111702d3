#pragma once

#include "backend/gpu/driver/sharing_mode.hpp"
#include "backend/scratch.hpp"

namespace symmem::gpu {

/// Collective. Scratch in virtual memory, whose addresses stay reserved while it is released.
/// Only a vendor with `kRemapsAddresses` defines it.
backend::Window make_scratch(Gpu& gpu, bootstrap::Team& team, const SharingMode& mode,
                             const Settings& settings, const backend::ScratchRequest& request);

}  // namespace symmem::gpu
