#pragma once

#include <memory>

#include "backend/captured_operands.hpp"
#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/sharing_mode.hpp"

namespace symmem::gpu {

/// `mode` must outlive the result.
std::unique_ptr<backend::CapturedOperands> make_captured_operands(Gpu& gpu,
                                                                  const SharingMode& mode);

}  // namespace symmem::gpu
