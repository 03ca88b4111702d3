// Kernels, and the function that each context has for one.

#include <numeric>

#include "driver/substitute/state.hpp"

namespace symmem::substitute {
namespace {

CUfunction function_here(const void* symbol, const KernelCode& code) {
  constexpr int kDefaultSharedBytes = 48 << 10;
  CUctx_st& context = current_context();
  const CUfunc_st unloaded{&context, symbol, code, kDefaultSharedBytes - code.static_shared_bytes};
  return &state().functions.try_emplace({&context, symbol}, unloaded).first->second;
}

}  // namespace

CUkernel make_kernel(const KernelCode& code) {
  const std::scoped_lock lock(state_mutex());
  return &state().kernels.emplace_back(CUkern_st{code});
}

CUresult cudaGetFuncBySymbol(CUfunction* function, const void* symbol) {
  *function = function_here(symbol, {});
  return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  rule(kernel != nullptr, "the kernel must exist");
  *function = function_here(kernel, kernel->code);
  return CUDA_SUCCESS;
}

CUresult cuFuncLoad(CUfunction function) {
  if (!function->loaded) may_wait_for_the_device();
  function->loaded = true;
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

}  // namespace symmem::substitute
