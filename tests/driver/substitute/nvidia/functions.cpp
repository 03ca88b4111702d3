// Kernels, and the function that each context has for one.

#include <numeric>
#include <span>

#include "driver/substitute/nvidia/calls.hpp"

namespace symmem::substitute {

CUkernel make_kernel(const KernelCode& code) {
  const std::scoped_lock lock(state_mutex());
  return &state().kernels.emplace_back(CUkern_st{code});
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  rule(kernel != nullptr, "the kernel must exist");
  *function = function_here(kernel, kernel->code);
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  const auto answer = [&] {
    switch (attribute) {
      case CU_FUNC_ATTRIBUTE_PTX_VERSION: return function->code.architecture;
      case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return function->code.max_threads;
      case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return function->code.static_shared_bytes;
      case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        return function->max_dynamic_shared_bytes;
      default: throw Breach{"the substitute does not know this attribute"};
    }
  };
  *value = answer();
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  rule(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
       "the substitute does not know this attribute");
  rule(value >= 0 && value + function->code.static_shared_bytes <= kMaxSharedBytes,
       "static and dynamic shared memory must fit a block");
  function->max_dynamic_shared_bytes = value;
  return CUDA_SUCCESS;
}

// An index out of range is no breach: it is how callers count the parameters.
CUresult cuFuncGetParamInfo(CUfunction function, std::size_t index, std::size_t* offset,
                            std::size_t* bytes) {
  rule(offset != nullptr, "only the size is optional");
  const std::vector<std::size_t>& sizes = function->code.parameters;
  if (index >= sizes.size()) return CUDA_ERROR_INVALID_VALUE;
  *offset = std::reduce(sizes.data(), sizes.data() + index);
  if (bytes != nullptr) *bytes = sizes[index];
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** extra) {
  const CUresult result =
      substitute::cuLaunchKernel(function, config->gridDimX, 1, 1, config->blockDimX, 1, 1,
                                 config->sharedMemBytes, config->hStream, parameters, extra);
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id != CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN) continue;
    state().last_launch.remote = attribute.value.memSyncDomain == CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE;
  }
  return result;
}

}  // namespace symmem::substitute
