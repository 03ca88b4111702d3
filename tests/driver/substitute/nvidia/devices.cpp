// What only CUDA has of devices and contexts.

#include "driver/substitute/nvidia/calls.hpp"

namespace symmem::substitute {

CUresult cuGetErrorName(CUresult error, const char** name) {
  static const std::map<CUresult, const char*> names{
      {CUDA_ERROR_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE"},
      {CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
      {CUDA_ERROR_NO_DEVICE, "CUDA_ERROR_NO_DEVICE"},
      {CUDA_ERROR_NOT_PERMITTED, "CUDA_ERROR_NOT_PERMITTED"},
      {CUDA_ERROR_UNKNOWN, "CUDA_ERROR_UNKNOWN"}};
  if (!names.contains(error)) return CUDA_ERROR_INVALID_VALUE;
  *name = names.at(error);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const Hardware& hardware = state().hardware;
  const bool limited = hardware.mps_share != 0 && context_of(device).retained;
  const auto answer = [&]() -> int {
    switch (attribute) {
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 9;
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS: return 0;
      case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return limited ? hardware.mps_share : 132;
      case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return kMaxSharedBytes;
      case CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT: return 4;
      case CU_DEVICE_ATTRIBUTE_MPS_ENABLED: return hardware.mps_share != 0;
      case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED: return hardware.multicast;
      case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
      case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
      case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED: return hardware.virtual_memory;
      case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
      case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
      case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED: return hardware.rdma;
      case CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED:
      case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
      case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
      case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED: return 1;
      default: throw Breach{"the substitute does not know this attribute"};
    }
  };
  *value = answer();
  return CUDA_SUCCESS;
}

CUcontext make_context(CUdevice device, bool green) {
  const std::scoped_lock lock(state_mutex());
  CUctx_st& context = state().other_contexts.emplace_back();
  context.kind = green ? CUctx_st::Kind::green : CUctx_st::Kind::created;
  set_up(context, device);
  return &context;
}

void destroy_context(CUcontext context) {
  const std::scoped_lock lock(state_mutex());
  context->destroyed = true;
  for (CUstream_st& stream : state().streams) stream.destroyed |= stream.context == context;
}

void reset_device(CUdevice device) {
  const std::scoped_lock lock(state_mutex());
  CUctx_st& context = context_of(device);
  context.id = ++state().last_id;
  for (CUstream_st& stream : state().streams) stream.destroyed |= stream.context == &context;
  for (CUevent_st& event : state().events) event.destroyed |= event.context == &context;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  *id = context->id;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  *device = ordinal_of(current_context().gpu);
  return CUDA_SUCCESS;
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  *context = reinterpret_cast<CUcontext>(green);
  return CUDA_SUCCESS;
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx* green) {
  if (stream != nullptr && stream->context->destroyed) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  CUcontext context = stream == nullptr ? &current_context() : stream->context;
  *green = context->kind == CUctx_st::Kind::green ? reinterpret_cast<CUgreenCtx>(context) : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = this_thread().contexts.empty() ? nullptr : &current_context();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  auto& stack = this_thread().contexts;
  if (!stack.empty()) stack.pop_back();
  if (context != nullptr) stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  rule(context != nullptr && !context->destroyed, "the context must exist");
  this_thread().contexts.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = &current_context();
  this_thread().contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetExecAffinity(CUexecAffinityParam* /*affinity*/, CUexecAffinityType /*type*/) {
  current_context();
  return CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY;
}

}  // namespace symmem::substitute
