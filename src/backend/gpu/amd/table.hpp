// Every HIP call that symmem makes. One that does what a CUDA call does goes by that call's name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <type_traits>

#include "backend/gpu/amd/names.hpp"
#include "backend/gpu/driver/outcome.hpp"
#include "base/weak_cache.hpp"

// X(member, call, signature). Only a call that HIP overloads needs its signature spelt out.
#define SYMMEM_PLAIN(X, member, call) X(member, call, decltype(::call))
#define SYMMEM_DRIVER_CALLS(X)                                                           \
  SYMMEM_PLAIN(X, cuInit, hipInit)                                                       \
  SYMMEM_PLAIN(X, cuDeviceGetCount, hipGetDeviceCount)                                   \
  SYMMEM_PLAIN(X, cuDeviceGet, hipDeviceGet)                                             \
  SYMMEM_PLAIN(X, cuDeviceGetAttribute, hipDeviceGetAttribute)                           \
  SYMMEM_PLAIN(X, cuDeviceGetName, hipDeviceGetName)                                     \
  SYMMEM_PLAIN(X, cuDeviceGetUuid, hipDeviceGetUuid)                                     \
  SYMMEM_PLAIN(X, cuDeviceGetPCIBusId, hipDeviceGetPCIBusId)                             \
  SYMMEM_PLAIN(X, cuDeviceTotalMem, hipDeviceTotalMem)                                   \
  SYMMEM_PLAIN(X, cuDeviceCanAccessPeer, hipDeviceCanAccessPeer)                         \
  SYMMEM_PLAIN(X, cuCtxSynchronize, hipDeviceSynchronize)                                \
  SYMMEM_PLAIN(X, cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode) \
  SYMMEM_PLAIN(X, cuMemFree, hipFree)                                                    \
  SYMMEM_PLAIN(X, cuMemFreeAsync, hipFreeAsync)                                          \
  SYMMEM_PLAIN(X, cuMemFreeHost, hipHostFree)                                            \
  SYMMEM_PLAIN(X, cuMemHostRegister, hipHostRegister)                                    \
  SYMMEM_PLAIN(X, cuMemHostUnregister, hipHostUnregister)                                \
  SYMMEM_PLAIN(X, cuMemHostGetDevicePointer, hipHostGetDevicePointer)                    \
  SYMMEM_PLAIN(X, cuMemGetAddressRange, hipMemGetAddressRange)                           \
  SYMMEM_PLAIN(X, cuMemGetAllocationGranularity, hipMemGetAllocationGranularity)         \
  SYMMEM_PLAIN(X, cuMemCreate, hipMemCreate)                                             \
  SYMMEM_PLAIN(X, cuMemRelease, hipMemRelease)                                           \
  SYMMEM_PLAIN(X, cuMemExportToShareableHandle, hipMemExportToShareableHandle)           \
  SYMMEM_PLAIN(X, cuMemImportFromShareableHandle, hipMemImportFromShareableHandle)       \
  SYMMEM_PLAIN(X, cuMemAddressReserve, hipMemAddressReserve)                             \
  SYMMEM_PLAIN(X, cuMemAddressFree, hipMemAddressFree)                                   \
  SYMMEM_PLAIN(X, cuMemMap, hipMemMap)                                                   \
  SYMMEM_PLAIN(X, cuMemUnmap, hipMemUnmap)                                               \
  SYMMEM_PLAIN(X, cuMemSetAccess, hipMemSetAccess)                                       \
  SYMMEM_PLAIN(X, cuIpcGetMemHandle, hipIpcGetMemHandle)                                 \
  SYMMEM_PLAIN(X, cuIpcOpenMemHandle, hipIpcOpenMemHandle)                               \
  SYMMEM_PLAIN(X, cuIpcCloseMemHandle, hipIpcCloseMemHandle)                             \
  SYMMEM_PLAIN(X, cuMemsetD8Async, hipMemsetD8Async)                                     \
  SYMMEM_PLAIN(X, cuMemsetD32Async, hipMemsetD32Async)                                   \
  SYMMEM_PLAIN(X, cuStreamCreate, hipStreamCreateWithFlags)                              \
  SYMMEM_PLAIN(X, cuStreamDestroy, hipStreamDestroy)                                     \
  SYMMEM_PLAIN(X, cuStreamIsCapturing, hipStreamIsCapturing)                             \
  SYMMEM_PLAIN(X, cuStreamQuery, hipStreamQuery)                                         \
  SYMMEM_PLAIN(X, cuStreamSynchronize, hipStreamSynchronize)                             \
  SYMMEM_PLAIN(X, cuStreamWaitEvent, hipStreamWaitEvent)                                 \
  SYMMEM_PLAIN(X, cuEventCreate, hipEventCreateWithFlags)                                \
  SYMMEM_PLAIN(X, cuEventDestroy, hipEventDestroy)                                       \
  SYMMEM_PLAIN(X, cuEventRecord, hipEventRecord)                                         \
  SYMMEM_PLAIN(X, cuEventQuery, hipEventQuery)                                           \
  SYMMEM_PLAIN(X, cuEventSynchronize, hipEventSynchronize)                               \
  SYMMEM_PLAIN(X, cuEventElapsedTime, hipEventElapsedTime)                               \
  SYMMEM_PLAIN(X, cuUserObjectCreate, hipUserObjectCreate)                               \
  SYMMEM_PLAIN(X, cuUserObjectRelease, hipUserObjectRelease)                             \
  SYMMEM_PLAIN(X, cuGraphRetainUserObject, hipGraphRetainUserObject)                     \
  SYMMEM_PLAIN(X, cuLaunchHostFunc, hipLaunchHostFunc)                                   \
  X(cuMemAlloc, hipMalloc, hipError_t(void**, size_t))                                   \
  X(cuMemAllocManaged, hipMallocManaged, hipError_t(void**, size_t, unsigned))           \
  X(cuMemAllocAsync, hipMallocAsync, hipError_t(void**, size_t, hipStream_t))            \
  X(cuMemHostAlloc, hipHostMalloc, hipError_t(void**, size_t, unsigned))                 \
  X(hipExtMallocWithFlags, hipExtMallocWithFlags, hipError_t(void**, size_t, unsigned))  \
  SYMMEM_PLAIN(X, hipRuntimeGetVersion, hipRuntimeGetVersion)                            \
  SYMMEM_PLAIN(X, hipGetDevice, hipGetDevice)                                            \
  SYMMEM_PLAIN(X, hipSetDevice, hipSetDevice)                                            \
  SYMMEM_PLAIN(X, hipGetDevicePropertiesR0600, hipGetDevicePropertiesR0600)              \
  SYMMEM_PLAIN(X, hipDeviceEnablePeerAccess, hipDeviceEnablePeerAccess)                  \
  SYMMEM_PLAIN(X, hipDeviceGetStreamPriorityRange, hipDeviceGetStreamPriorityRange)      \
  SYMMEM_PLAIN(X, hipExtGetLinkTypeAndHopCount, hipExtGetLinkTypeAndHopCount)            \
  SYMMEM_PLAIN(X, hipPointerGetAttributes, hipPointerGetAttributes)                      \
  SYMMEM_PLAIN(X, hipPointerGetAttribute, hipPointerGetAttribute)                        \
  SYMMEM_PLAIN(X, hipMemGetAccess, hipMemGetAccess)                                      \
  SYMMEM_PLAIN(X, hipMemcpyAsync, hipMemcpyAsync)                                        \
  SYMMEM_PLAIN(X, hipStreamCreateWithPriority, hipStreamCreateWithPriority)              \
  SYMMEM_PLAIN(X, hipStreamGetCaptureInfo_v2, hipStreamGetCaptureInfo_v2)                \
  SYMMEM_PLAIN(X, hipGetFuncBySymbol, hipGetFuncBySymbol)                                \
  SYMMEM_PLAIN(X, hipFuncGetAttribute, hipFuncGetAttribute)                              \
  SYMMEM_PLAIN(X, hipModuleLaunchKernel, hipModuleLaunchKernel)

namespace symmem::gpu {

inline constexpr std::string_view kVendor = "AMD";
inline constexpr std::string_view kApi = "HIP";
inline constexpr std::string_view kDirectLink = "xGMI";

/// `hipMemUnmap` and `hipStreamDestroy` wait for queued work, and so does `hipFreeAsync` unless the
/// memory is a pool's.
inline constexpr bool kEveryReleaseStalls = true;

/// Up to ROCm 6.3 at least, `hipMemMap` and `hipMemUnmap` report success even if they fail. A
/// suspend could then leave graphs on memory that the peers no longer see.
inline constexpr bool kRemapsAddresses = false;

/// As `hipRuntimeGetVersion` gives it, without the patch.
constexpr int hip_version(int major, int minor) { return major * 10'000'000 + minor * 100'000; }

using Outcome = BasicOutcome<hipError_t>;

template <>
std::string Outcome::describe() const;
template <>
[[noreturn]] void Outcome::raise() const;

/// HIP keeps a failed call's error for the thread, where the program would take it for its own.
void clear_last_error(const Driver& driver) noexcept;

template <class Signature>
struct Entry;

template <class... Parameters>
struct Entry<hipError_t(Parameters...)> {
  const Driver* driver;
  const char* name;
  hipError_t (*function)(Parameters...) = nullptr;

  /// Throws an `Error` that names the call and its result.
  void operator()(auto... arguments) const { attempt(arguments...).check(); }

  // NOLINTNEXTLINE(modernize-use-nodiscard): destructors have no use for the outcome.
  Outcome attempt(auto... arguments) const noexcept {
    const hipError_t result = function(convert<Parameters>(arguments)...);
    if (result != hipSuccess) clear_last_error(*driver);
    return {driver, name, result};
  }

 private:
  /// Where CUDA takes an address as a number, HIP takes a pointer.
  template <class Parameter, class Argument>
  static Parameter convert(Argument argument) noexcept {
    if constexpr (std::is_convertible_v<Argument, Parameter>) {
      return static_cast<Parameter>(argument);
    } else if constexpr (std::is_same_v<Argument, CUdeviceptr*>) {
      return reinterpret_cast<void**>(argument);
    } else {
      return reinterpret_cast<void*>(static_cast<CUdeviceptr>(argument));
    }
  }
};

struct Driver {
  /// Gives the address of a call, by HIP's name for it.
  using Lookup = void* (*)(const char* name);

  explicit Driver(Lookup lookup);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  // NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define SYMMEM_DECLARE(member, call, signature) Entry<signature> member{this, #call};
  SYMMEM_DRIVER_CALLS(SYMMEM_DECLARE)
#undef SYMMEM_DECLARE

  decltype(&::hipGetErrorName) hipGetErrorName;
  decltype(&::hipGetLastError) hipGetLastError;

  void cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) const {
    hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream);
  }

  void cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                              CUgraph* graph, std::nullptr_t /*nodes*/, std::nullptr_t /*edges*/,
                              std::nullptr_t /*count*/) const {
    hipStreamGetCaptureInfo_v2(stream, status, id, graph, nullptr, nullptr);
  }
  // NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

  int version = 0;  // Of the runtime that is loaded, which need not be the headers'.
};

struct CreatedMemory;

/// What a `Gpu` keeps for the files of this folder.
struct VendorState {
  VendorState(const Driver& /*driver*/, CUdevice /*device*/) {}

  /// The virtual memory that symmem has created on it, and where that is mapped.
  WeakCache<CUmemGenericAllocationHandle, CreatedMemory> created;
  WeakCache<CUdeviceptr, std::shared_ptr<CreatedMemory>> mapped;
};

}  // namespace symmem::gpu
