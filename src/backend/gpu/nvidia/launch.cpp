// Loading and launching kernels.

#include <array>

#include "backend/gpu/driver/gpu.hpp"
#include "base/fail.hpp"

namespace symmem::gpu {
namespace {

int function_attribute(const Driver& driver, CUfunction function, CUfunction_attribute which) {
  int value = 0;
  driver.cuFuncGetAttribute(&value, which, function);
  return value;
}

/// The driver has no call for this: it refuses the first index that is out of range.
std::size_t count_parameters(const Driver& driver, CUfunction function) {
  for (std::size_t index = 0;; ++index) {
    std::size_t offset = 0;
    std::size_t bytes = 0;
    const Outcome outcome = driver.cuFuncGetParamInfo.attempt(function, index, &offset, &bytes);
    if (outcome.result == CUDA_ERROR_INVALID_VALUE) return index;
    outcome.check();
  }
}

/// `function` is loaded, and has a parameter.
Kernel describe_kernel(const Driver& driver, CUfunction function) {
  const auto get = [&](auto which) { return function_attribute(driver, function, which); };
  Kernel kernel{.function = function,
                .architecture = get(CU_FUNC_ATTRIBUTE_PTX_VERSION),
                .max_threads = get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
                .max_shared_bytes = get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)};
  std::size_t offset = 0;
  driver.cuFuncGetParamInfo(function, 0, &offset, &kernel.parameter_bytes);
  return kernel;
}

}  // namespace

Kernel Gpu::load_anew(const void* symbol) {
  const auto scope = enter();
  CUfunction function = nullptr;
  driver_.cudaGetFuncBySymbol(&function, symbol);
  driver_.cuFuncLoad(function);
  return describe_kernel(driver_, function);
}

Kernel Gpu::load_user_kernel(void* handle) {
  require(handle != nullptr, "the kernel is null");

  // The function is the primary context's even if the caller is in a green context. It then runs
  // in every green context of this GPU, and outlives them.
  const auto scope = enter();
  CUfunction function = nullptr;
  driver_.cuKernelGetFunction(&function, static_cast<CUkernel>(handle));
  driver_.cuFuncLoad(function);

  const std::size_t parameters = count_parameters(driver_, function);
  require(parameters == 1, "the kernel takes ", parameters,
          " parameters, but must take exactly one: put its arguments in one struct");

  // A launch may use more than 48 KiB of shared memory only if the function has opted in.
  const int room = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
                   function_attribute(driver_, function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  Kernel kernel = describe_kernel(driver_, function);
  if (kernel.max_shared_bytes < room) {
    driver_.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, room);
    kernel.max_shared_bytes = room;
  }
  return kernel;
}

bool Gpu::launch(const Kernel& kernel, Grid grid, const void* parameter, StreamView stream,
                 const void* owner) {
  void* parameters[] = {const_cast<void*>(parameter)};
  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned count = 0;
  const auto add = [&](CUlaunchAttributeID id) -> CUlaunchAttributeValue& {
    attributes[count].id = id;
    return attributes[count++].value;
  };
  if (kernel.dependent) {
    add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        .programmaticStreamSerializationAllowed = 1;
  }
  if (kernel.remote && vendor_.has_domains) {
    add(CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN).memSyncDomain = CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE;
  }
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(grid.blocks),
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = static_cast<unsigned>(grid.threads),
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(grid.shared_bytes),
                              .hStream = stream.native(),
                              .attrs = attributes.data(),
                              .numAttrs = count};
  const auto enqueue = [&] {
    driver_.cuLaunchKernelEx(&config, static_cast<CUfunction>(kernel.function), parameters,
                             nullptr);
  };
  return submit(stream, enqueue, owner);
}

}  // namespace symmem::gpu
