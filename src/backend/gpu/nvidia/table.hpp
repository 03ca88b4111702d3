// Every CUDA driver call that symmem makes. The table is filled at run time, so the library loads
// where there is no driver.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <symmem/device.hpp>

#include "backend/gpu/driver/outcome.hpp"
#include "backend/gpu/nvidia/green_contexts.hpp"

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
  X(cuCtxFromGreenCtx)                      \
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

inline constexpr std::string_view kVendor = "NVIDIA";
inline constexpr std::string_view kApi = "CUDA";
inline constexpr std::string_view kDirectLink = "NVLink";

/// Whether even unmapping memory, or destroying a stream, may wait for the GPU.
inline constexpr bool kEveryReleaseStalls = false;

/// Whether other memory can take the place of what was mapped at an address, as a suspend needs.
inline constexpr bool kRemapsAddresses = true;

using Outcome = BasicOutcome<CUresult>;

template <>
std::string Outcome::describe() const;
template <>
[[noreturn]] void Outcome::raise() const;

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

/// What a `Gpu` keeps for the files of this folder.
struct VendorState {
  VendorState(const Driver& driver, CUdevice device);

  bool has_domains;               // Of memory synchronisation, from sm_90.
  std::optional<Support> fabric;  // The verdict of a trial.

  /// The multicast objects that this GPU is part of, in all of this process's groups.
  std::atomic<std::uint32_t> multicast_slots = 0;

  GreenContexts green_contexts;
};

}  // namespace symmem::gpu
