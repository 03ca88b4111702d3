#pragma once

#include "backend/gpu/launcher.hpp"
#include "collectives/rms_norm/form.hpp"

namespace symmem::rms_norm {

using Protocol = gpu::Protocol<Norm>;

/// Loads the kernels, and returns what launches them.
Protocol load_bulk(const gpu::Launcher& launcher);

}  // namespace symmem::rms_norm
