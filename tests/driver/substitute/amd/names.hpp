// The CUDA names that the model and its tests use, beyond those of the library.
#pragma once

#include "backend/gpu/amd/names.hpp"

// The model defines what HIP's handles point to.
// NOLINTBEGIN(readability-identifier-naming): they are CUDA's names.
#define CUctx_st ihipCtx_t
#define CUevent_st ihipEvent_t
#define CUfunc_st ihipModuleSymbol_t
#define CUgraph_st ihipGraph
#define CUstream_st ihipStream_t
#define CUuserObject_st hipUserObject

using symmem::CUcontext;
using symmem::CUgraph;
using symmem::CUstream;
using symmem::cuuint64_t;
using symmem::CUuserObject;

using CUfunction = hipFunction_t;
using CUhostFn = hipHostFn_t;
using CUmemAccessDesc = hipMemAccessDesc;
using CUmemAllocationGranularity_flags = hipMemAllocationGranularity_flags;
using CUmemAllocationProp = hipMemAllocationProp;

inline constexpr auto CUDA_ERROR_ILLEGAL_ADDRESS = hipErrorIllegalAddress;
inline constexpr auto CUDA_ERROR_INVALID_DEVICE = hipErrorInvalidDevice;
inline constexpr auto CUDA_ERROR_INVALID_VALUE = hipErrorInvalidValue;
inline constexpr auto CUDA_ERROR_NOT_FOUND = hipErrorNotFound;
inline constexpr auto CUDA_ERROR_NOT_PERMITTED = hipErrorNotSupported;
inline constexpr auto CUDA_ERROR_NOT_SUPPORTED = hipErrorNotSupported;
inline constexpr auto CUDA_ERROR_NO_DEVICE = hipErrorNoDevice;
inline constexpr auto CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED = hipErrorPeerAccessAlreadyEnabled;
inline constexpr auto CUDA_ERROR_PEER_ACCESS_UNSUPPORTED = hipErrorPeerAccessUnsupported;
inline constexpr auto CUDA_ERROR_UNKNOWN = hipErrorUnknown;

inline constexpr auto CU_MEM_ACCESS_FLAGS_PROT_READWRITE = hipMemAccessFlagsProtReadWrite;
inline constexpr auto CU_MEM_ATTACH_HOST = hipMemAttachHost;
inline constexpr auto CU_MEM_LOCATION_TYPE_DEVICE = hipMemLocationTypeDevice;
inline constexpr auto CU_STREAM_CAPTURE_MODE_GLOBAL = hipStreamCaptureModeGlobal;
// NOLINTEND(readability-identifier-naming)
