// Every CUDA driver call that symmem makes. The table is filled at run time, so the library loads
// where there is no driver, and tests can fill it with a substitute.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <string>

// cuda.h renames some of these to their current versions, such as `cuMemAlloc_v2`. That changes the
// member's name everywhere alike, and never the string that is looked up.
#define SYMMEM_DRIVER_CALLS(X)              \
  X(cuInit)                                 \
  X(cuGetErrorName)                         \
  X(cuDeviceGetCount)                       \
  X(cuDeviceGet)                            \
  X(cuDeviceGetAttribute)                   \
  X(cuDeviceGetName)                        \
  X(cuDeviceGetUuid)                        \
  X(cuDeviceGetPCIBusId)                    \
  X(cuDeviceTotalMem)                       \
  X(cuDeviceCanAccessPeer)                  \
  X(cuDevicePrimaryCtxRetain)               \
  X(cuCtxGetCurrent)                        \
  X(cuCtxGetDevice)                         \
  X(cuCtxGetId)                             \
  X(cuCtxSetCurrent)                        \
  X(cuCtxPushCurrent)                       \
  X(cuCtxPopCurrent)                        \
  X(cuCtxSynchronize)                       \
  X(cuCtxEnablePeerAccess)                  \
  X(cuCtxGetExecAffinity)                   \
  X(cuThreadExchangeStreamCaptureMode)      \
  X(cuMemAlloc)                             \
  X(cuMemAllocManaged)                      \
  X(cuMemFree)                              \
  X(cuMemAllocAsync)                        \
  X(cuMemFreeAsync)                         \
  X(cuMemHostAlloc)                         \
  X(cuMemFreeHost)                          \
  X(cuMemHostRegister)                      \
  X(cuMemHostUnregister)                    \
  X(cuMemHostGetDevicePointer)              \
  X(cuPointerGetAttributes)                 \
  X(cuMemGetAddressRange)                   \
  X(cuMemGetHandleForAddressRange)          \
  X(cuMemGetAllocationGranularity)          \
  X(cuMemGetAllocationPropertiesFromHandle) \
  X(cuMemCreate)                            \
  X(cuMemRetainAllocationHandle)            \
  X(cuMemRelease)                           \
  X(cuMemExportToShareableHandle)           \
  X(cuMemImportFromShareableHandle)         \
  X(cuMemAddressReserve)                    \
  X(cuMemAddressFree)                       \
  X(cuMemMap)                               \
  X(cuMemUnmap)                             \
  X(cuMemSetAccess)                         \
  X(cuIpcGetMemHandle)                      \
  X(cuIpcOpenMemHandle)                     \
  X(cuIpcCloseMemHandle)                    \
  X(cuMulticastGetGranularity)              \
  X(cuMulticastCreate)                      \
  X(cuMulticastAddDevice)                   \
  X(cuMulticastBindMem)                     \
  X(cuMulticastUnbind)                      \
  X(cuMemcpyAsync)                          \
  X(cuMemsetD8Async)                        \
  X(cuMemsetD32Async)                       \
  X(cuStreamCreate)                         \
  X(cuStreamDestroy)                        \
  X(cuStreamGetGreenCtx)                    \
  X(cuStreamGetId)                          \
  X(cuStreamIsCapturing)                    \
  X(cuStreamQuery)                          \
  X(cuStreamSynchronize)                    \
  X(cuStreamWaitEvent)                      \
  X(cuEventCreate)                          \
  X(cuEventDestroy)                         \
  X(cuEventRecord)                          \
  X(cuEventQuery)                           \
  X(cuEventSynchronize)                     \
  X(cuEventElapsedTime)                     \
  X(cuUserObjectCreate)                     \
  X(cuUserObjectRelease)                    \
  X(cuGraphRetainUserObject)                \
  X(cuKernelGetFunction)                    \
  X(cuFuncLoad)                             \
  X(cuFuncGetAttribute)                     \
  X(cuFuncSetAttribute)                     \
  X(cuFuncGetParamInfo)                     \
  X(cuLaunchKernel)                         \
  X(cuLaunchKernelEx)                       \
  X(cuLaunchHostFunc)

namespace symmem::gpu {

struct Driver;

/// What a call returned, and enough to word an error.
struct Outcome {
  const Driver* driver;
  const char* call;
  CUresult result;

  explicit operator bool() const noexcept { return result == CUDA_SUCCESS; }

  /// `cuMemCreate: CUDA_ERROR_OUT_OF_MEMORY`.
  [[nodiscard]] std::string describe() const;

  void check() const {
    if (result != CUDA_SUCCESS) [[unlikely]] {
      raise();
    }
  }

  [[noreturn]] void raise() const;
};

template <class Signature>
struct Entry;

template <class... Arguments>
struct Entry<CUresult(Arguments...)> {
  const Driver* driver;
  const char* name;
  CUresult (*function)(Arguments...) = nullptr;

  /// Throws an `Error` that names the call and its result.
  void operator()(Arguments... arguments) const { attempt(arguments...).check(); }

  // NOLINTNEXTLINE(modernize-use-nodiscard): destructors have no use for the outcome.
  Outcome attempt(Arguments... arguments) const noexcept {
    return {driver, name, function(arguments...)};
  }
};

struct Driver {
  /// Gives the address of a call as CUDA 12.4 declares it, or throws. For one of NVML's, which is
  /// optional, it gives null instead.
  using Lookup = void* (*)(const char* name);

  explicit Driver(Lookup lookup);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  /// For calls that are not in the table.
  Lookup find;

  // NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define SYMMEM_DECLARE(call) Entry<decltype(::call)> call{this, #call};
  SYMMEM_DRIVER_CALLS(SYMMEM_DECLARE)
#undef SYMMEM_DECLARE

  /// The look-up gives version 3 of this call, which cuda.h declares under this name only
  /// from 13.0.
  Entry<CUresult(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
                 const CUgraphEdgeData**, std::size_t*)>
      cuStreamGetCaptureInfo{this, "cuStreamGetCaptureInfo"};

  /// The only call into the CUDA runtime, because only the runtime knows the kernels that are
  /// linked in.
  Entry<CUresult(CUfunction*, const void*)> cudaGetFuncBySymbol{this, "cudaGetFuncBySymbol"};
};

/// The `Lookup` of the driver that is installed. Throws `unsupported` if there is none.
void* find_in_installed_driver(const char* name);

inline CUdeviceptr device_pointer(const void* address) noexcept {
  return reinterpret_cast<CUdeviceptr>(address);
}

inline std::byte* byte_pointer(CUdeviceptr address) noexcept {
  return reinterpret_cast<std::byte*>(address);
}

}  // namespace symmem::gpu
