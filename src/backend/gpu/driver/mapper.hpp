#pragma once

#include <memory>

#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/sharing_mode.hpp"
#include "backend/window.hpp"
#include "base/settings.hpp"

namespace symmem::gpu {

/// For ranks that can map each other's device memory.
std::unique_ptr<backend::Mapper> make_mapper(Gpu& gpu, SharingMode mode, const Settings& settings);

}  // namespace symmem::gpu
