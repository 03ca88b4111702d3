// Loading and launching kernels. HIP has neither dependent launch nor synchronisation domains.

#include "backend/gpu/driver/gpu.hpp"
#include "base/fail.hpp"

namespace symmem::gpu {

// Looking a function up loads its code onto the current device.
Kernel Gpu::load_anew(const void* symbol) {
  const auto scope = enter();
  hipFunction_t function = nullptr;
  const Outcome found = driver_.hipGetFuncBySymbol.attempt(&function, symbol);
  if (found.result == hipErrorInvalidDeviceFunction) {
    fail(ErrorCode::unsupported, found.describe(), "; was the kernel compiled for ",
         properties().architecture, "?");
  }
  found.check();

  Kernel kernel{.function = function};
  driver_.hipFuncGetAttribute(&kernel.max_threads, HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                              function);
  driver_.hipFuncGetAttribute(&kernel.max_shared_bytes,
                              HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function);
  return kernel;
}

// The handle is the kernel's symbol. HIP tells nothing of its parameters.
Kernel Gpu::load_user_kernel(void* handle) {
  require(handle != nullptr, "the kernel is null");
  return load_anew(handle);
}

bool Gpu::launch(const Kernel& kernel, Grid grid, const void* parameter, StreamView stream,
                 const void* owner) {
  void* parameters[] = {const_cast<void*>(parameter)};
  const auto enqueue = [&] {
    driver_.hipModuleLaunchKernel(static_cast<hipFunction_t>(kernel.function), grid.blocks, 1, 1,
                                  grid.threads, 1, 1, grid.shared_bytes, stream.native(),
                                  parameters, nullptr);
  };
  return submit(stream, enqueue, owner);
}

}  // namespace symmem::gpu
