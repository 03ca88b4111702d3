// Devices and contexts.

#include <algorithm>
#include <cstdio>
#include <utility>

#include "driver/substitute/state.hpp"

namespace symmem::substitute {
namespace {

const ProcessPlan& plan() { return state().processes.at(this_process()); }

CUctx_st& context_of(CUdevice device) { return state().contexts[{this_process(), gpu_of(device)}]; }

void set_up(CUctx_st& context, CUdevice device) {
  context.id = ++state().last_id;
  context.process = this_process();
  context.gpu = gpu_of(device);
  context.legacy_stream = &state().streams.emplace_back();
  context.legacy_stream->context = &context;
  context.legacy_stream->id = ++state().last_id;
}

}  // namespace

int this_process() {
  const ThreadState& thread = this_thread();
  return thread.contexts.empty() ? thread.process : thread.contexts.back()->process;
}

CUctx_st& current_context() {
  rule(!this_thread().contexts.empty(), "a context must be current");
  return *this_thread().contexts.back();
}

int gpu_of(CUdevice device) {
  rule(device >= 0 && device < std::ssize(plan().gpus), "the device must exist");
  return plan().gpus[device];
}

int ordinal_of(int gpu) {
  const auto place = std::ranges::find(plan().gpus, gpu);
  return place == plan().gpus.end() ? -1 : static_cast<int>(place - plan().gpus.begin());
}

CUresult cuInit(unsigned flags) {
  rule(flags == 0, "flags must be 0");
  return plan().gpus.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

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

CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(plan().gpus.size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  gpu_of(ordinal);
  *device = ordinal;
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

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  std::snprintf(name, length, "Substitute GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  for (int index = 0; index < 15; ++index) uuid->bytes[index] = static_cast<char>(0x11 * index);
  uuid->bytes[15] = static_cast<char>(gpu_of(device));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* text, int length, CUdevice device) {
  std::snprintf(text, length, "0000:%02X:00.0", kFirstBus + gpu_of(device));
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice /*device*/) {
  *bytes = state().hardware.memory_bytes;
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int* possible, CUdevice device, CUdevice peer) {
  *possible = gpu_of(device) != gpu_of(peer) && state().hardware.peer_access ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* result, CUdevice device) {
  CUctx_st& context = context_of(device);
  *result = &context;
  if (std::exchange(context.retained, true)) return CUDA_SUCCESS;
  set_up(context, device);
  return CUDA_SUCCESS;
}

CUcontext make_context(CUdevice device, bool green) {
  const std::scoped_lock lock(state_mutex());
  CUctx_st& context = state().other_contexts.emplace_back();
  context.kind = green ? CUctx_st::Kind::green : CUctx_st::Kind::created;
  set_up(context, device);
  return &context;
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

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx* green) {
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
  rule(context != nullptr, "the context must exist");
  this_thread().contexts.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = &current_context();
  this_thread().contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  CUctx_st& context = current_context();
  rule(flags == 0, "flags must be 0");
  rule(peer != &context && peer->process == context.process, "it takes another local context");
  if (!state().hardware.peer_access) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  return context.peers.insert(peer->gpu).second ? CUDA_SUCCESS
                                                : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

CUresult cuCtxGetExecAffinity(CUexecAffinityParam* /*affinity*/, CUexecAffinityType /*type*/) {
  current_context();
  return CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, this_thread().capture_mode);
  return CUDA_SUCCESS;
}

}  // namespace symmem::substitute
