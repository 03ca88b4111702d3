// HIP's devices, streams and kernels.

#include <cstdio>
#include <cstring>

#include "base/settings.hpp"
#include "driver/substitute/amd/calls.hpp"

namespace symmem::substitute::hip {

int runtime_version() {
  static const std::string from_environment =
      environment_variable("SUBSTITUTE_ROCM").value_or("7.1");
  const std::string_view given = state().hardware.rocm;
  const std::string_view text = given.empty() ? from_environment : given;
  return gpu::hip_version(text.at(0) - '0', text.at(2) - '0') + 43'484;  // A patch's number.
}

hipError_t hipRuntimeGetVersion(int* version) {
  *version = runtime_version();
  return hipSuccess;
}

hipError_t cuDeviceGet(hipDevice_t* device, int ordinal) {
  gpu_of(ordinal);
  *device = this_process() * kDevicesInAProcess + ordinal;
  return hipSuccess;
}

hipError_t hipGetDevice(int* device) { return cuDeviceGet(device, this_thread().device); }

hipError_t hipSetDevice(int device) {
  this_thread().process = device / kDevicesInAProcess;
  this_thread().device = device % kDevicesInAProcess;
  return hipSuccess;
}

hipError_t cuDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int /*device*/) {
  const Hardware& hardware = state().hardware;
  const auto answer = [&]() -> int {
    switch (attribute) {
      case hipDeviceAttributeWarpSize: return hardware.wave_lanes;
      case hipDeviceAttributeWallClockRate: return hardware.clock_kilohertz;
      case hipDeviceAttributeVirtualMemoryManagementSupported: return hardware.virtual_memory;
      case hipDeviceAttributePageableMemoryAccess: return 0;
      case hipDeviceAttributeManagedMemory:
      case hipDeviceAttributeMemoryPoolsSupported:
      case hipDeviceAttributeHostRegisterSupported: return 1;
      default: throw Breach{"the substitute does not know this attribute"};
    }
  };
  *value = answer();
  return hipSuccess;
}

hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_tR0600* properties, int device) {
  *properties = {};
  std::snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "gfx942:sramecc+:xnack-");
  std::memcpy(properties->uuid.bytes, "0123456789abcdef", sizeof properties->uuid.bytes);
  properties->uuid.bytes[15] = static_cast<char>('0' + gpu_of(device));
  properties->multiProcessorCount = 304;
  return hipSuccess;
}

hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  return cuCtxEnablePeerAccess(&context_of(peer), flags);
}

hipError_t hipExtGetLinkTypeAndHopCount(int first, int second, std::uint32_t* type,
                                        std::uint32_t* hops) {
  constexpr std::uint32_t kPcie = 2;
  constexpr std::uint32_t kXgmi = 4;
  rule(first != second, "it takes two devices");
  const Wiring wiring = state().hardware.wiring;
  const bool joined = wiring == Wiring::bridges ? gpu_of(first) / 2 == gpu_of(second) / 2
                                                : wiring != Wiring::none && wiring != Wiring::down;
  *type = joined ? kXgmi : kPcie;
  *hops = joined ? 1 : 2;
  return hipSuccess;
}

hipError_t hipDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 1;
  *greatest = -1;
  return hipSuccess;
}

// It is symmem's first use of a device, so the device's default stream is made here.
hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int priority) {
  rule(priority == -1, "at another priority, set-up may share a queue with a kernel that spins");
  CUcontext context = nullptr;
  const hipError_t retained = cuDevicePrimaryCtxRetain(&context, this_thread().device);
  if (retained != hipSuccess) return retained;
  const hipError_t created = cuStreamCreate(stream, flags);
  (*stream)->priority = priority;
  return created;
}

hipError_t cuStreamDestroy(hipStream_t stream) {
  rule(resolve(stream).work.empty(), "it waits for the stream's work");
  return substitute::cuStreamDestroy(stream);
}

hipError_t hipStreamGetCaptureInfo_v2(hipStream_t stream, hipStreamCaptureStatus* status,
                                      unsigned long long* capture, hipGraph_t* graph,
                                      const hipGraphNode_t** /*nodes*/, std::size_t* /*count*/) {
  return describe_capture(stream, status, capture, graph);
}

hipError_t hipGetFuncBySymbol(hipFunction_t* function, const void* symbol) {
  *function = function_here(symbol, {});
  return cuFuncLoad(*function);
}

hipError_t hipFuncGetAttribute(int* value, hipFunction_attribute attribute,
                               hipFunction_t function) {
  const bool threads = attribute == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
  rule(threads || attribute == HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
       "the substitute does not know this attribute");
  *value = threads ? function->code.max_threads : function->max_dynamic_shared_bytes;
  return hipSuccess;
}

}  // namespace symmem::substitute::hip
