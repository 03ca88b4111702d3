// What tests can do only with the substitute for CUDA.
#pragma once

#include "driver/substitute/world.hpp"

namespace symmem::substitute {

/// As `cuCtxFromGreenCtx` or `cuCtxCreate` gives one.
CUcontext make_context(CUdevice device, bool green);
void destroy_context(CUcontext context);

/// As `cudaGetKernel` gives one. It does nothing when it runs.
CUkernel make_kernel(const KernelCode& code = {});

/// `cudaDeviceReset`, as far as streams and events go.
void reset_device(CUdevice device);

}  // namespace symmem::substitute
