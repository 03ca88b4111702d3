#pragma once

#include <memory>

#include "backend/gpu/driver/sharing_mode.hpp"
#include "backend/scratch.hpp"

namespace symmem::gpu {

/// Collective. Scratch in virtual memory, whose addresses stay reserved while it is released.
backend::Window make_scratch(Gpu& gpu, bootstrap::Team& team, const SharingMode& mode,
                             const Settings& settings, const backend::ScratchRequest& request);

/// Describes memory that is shared by legacy IPC, and refuses a suspend.
std::shared_ptr<backend::Scratch> legacy_scratch(const backend::ScratchRequest& request);

}  // namespace symmem::gpu
