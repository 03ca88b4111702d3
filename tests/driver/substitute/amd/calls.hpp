// The calls in which HIP differs from the model, under their names in the driver table.
#pragma once

#include "driver/substitute/state.hpp"

// NOLINTBEGIN(readability-identifier-naming): they are HIP's and CUDA's names.
namespace symmem::substitute::hip {

/// As `hipRuntimeGetVersion` gives it.
int runtime_version();

// devices.cpp
decltype(::hipRuntimeGetVersion) hipRuntimeGetVersion;
decltype(::hipDeviceGet) cuDeviceGet;
decltype(::hipGetDevice) hipGetDevice;
decltype(::hipSetDevice) hipSetDevice;
decltype(::hipDeviceGetAttribute) cuDeviceGetAttribute;
decltype(::hipGetDevicePropertiesR0600) hipGetDevicePropertiesR0600;
decltype(::hipDeviceEnablePeerAccess) hipDeviceEnablePeerAccess;
decltype(::hipExtGetLinkTypeAndHopCount) hipExtGetLinkTypeAndHopCount;
decltype(::hipDeviceGetStreamPriorityRange) hipDeviceGetStreamPriorityRange;
decltype(::hipStreamCreateWithPriority) hipStreamCreateWithPriority;
decltype(::hipStreamDestroy) cuStreamDestroy;
decltype(::hipStreamGetCaptureInfo_v2) hipStreamGetCaptureInfo_v2;
decltype(::hipGetFuncBySymbol) hipGetFuncBySymbol;
decltype(::hipFuncGetAttribute) hipFuncGetAttribute;
inline constexpr auto& hipModuleLaunchKernel = cuLaunchKernel;

// memory.cpp
hipError_t hipExtMallocWithFlags(CUdeviceptr* address, std::size_t size, unsigned flags);
decltype(::hipFreeAsync) cuMemFreeAsync;
decltype(::hipMemcpyAsync) hipMemcpyAsync;
decltype(::hipPointerGetAttributes) hipPointerGetAttributes;
decltype(::hipPointerGetAttribute) hipPointerGetAttribute;
decltype(::hipMemGetAddressRange) cuMemGetAddressRange;
decltype(::hipMemCreate) cuMemCreate;
decltype(::hipMemExportToShareableHandle) cuMemExportToShareableHandle;
decltype(::hipMemImportFromShareableHandle) cuMemImportFromShareableHandle;
decltype(::hipMemSetAccess) cuMemSetAccess;
decltype(::hipMemGetAccess) hipMemGetAccess;
decltype(::hipMemUnmap) cuMemUnmap;

}  // namespace symmem::substitute::hip
// NOLINTEND(readability-identifier-naming)
