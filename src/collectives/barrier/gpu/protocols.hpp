#pragma once

#include <functional>

#include "backend/gpu/launcher.hpp"

namespace symmem::barrier {

using Protocol = std::function<void(const backend::Call&)>;

/// Loads the kernel, and returns what launches it.
Protocol load_protocol(const gpu::Launcher& launcher);

}  // namespace symmem::barrier
