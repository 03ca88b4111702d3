// Devices and contexts.

#include <algorithm>
#include <cstdio>
#include <utility>

#include "driver/substitute/state.hpp"

namespace symmem::substitute {
namespace {

const ProcessPlan& plan() { return state().processes.at(this_process()); }

}  // namespace

CUctx_st& context_of(CUdevice device) { return state().contexts[{this_process(), gpu_of(device)}]; }

void set_up(CUctx_st& context, CUdevice device) {
  context.id = ++state().last_id;
  context.process = this_process();
  context.gpu = gpu_of(device);
  context.legacy_stream = &state().streams.emplace_back();
  context.legacy_stream->context = &context;
  context.legacy_stream->id = ++state().last_id;
}

int this_process() {
  const ThreadState& thread = this_thread();
  return thread.contexts.empty() ? thread.process : thread.contexts.back()->process;
}

CUctx_st& current_context() {
  rule(!this_thread().contexts.empty(), "a context must be current");
  return *this_thread().contexts.back();
}

int gpu_of(CUdevice device) {
  if (kHip) device %= kDevicesInAProcess;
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

CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(plan().gpus.size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  gpu_of(ordinal);
  *device = ordinal;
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

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  CUctx_st& context = current_context();
  rule(flags == 0, "flags must be 0");
  rule(peer != &context && peer->process == context.process, "it takes another local context");
  if (!state().hardware.peer_access) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  return context.peers.insert(peer->gpu).second ? CUDA_SUCCESS
                                                : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, this_thread().capture_mode);
  return CUDA_SUCCESS;
}

}  // namespace symmem::substitute
