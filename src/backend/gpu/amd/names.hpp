// HIP's types and constants, under the CUDA names that the shared code uses.
#pragma once

#include <hip/hip_runtime_api.h>

// NOLINTBEGIN(readability-identifier-naming): they are CUDA's names.
namespace symmem {

using CUcontext = hipCtx_t;
using CUdevice = hipDevice_t;
using CUdevice_attribute = hipDeviceAttribute_t;
using CUdeviceptr = unsigned long long;  // HIP's is a pointer, to which an `Entry` converts this.
using CUevent = hipEvent_t;
using CUgraph = hipGraph_t;
using CUipcMemHandle = hipIpcMemHandle_t;
using CUmemGenericAllocationHandle = hipMemGenericAllocationHandle_t;
using CUresult = hipError_t;
using CUstream = hipStream_t;
using CUstreamCaptureMode = hipStreamCaptureMode;
using CUstreamCaptureStatus = hipStreamCaptureStatus;
using CUuserObject = hipUserObject_t;
using CUuuid = hipUUID;
using cuuint64_t = unsigned long long;

struct CUmemFabricHandle {};  // There is no fabric.

inline constexpr auto CUDA_SUCCESS = hipSuccess;
inline constexpr auto CUDA_ERROR_ALREADY_MAPPED = hipErrorAlreadyMapped;
inline constexpr auto CUDA_ERROR_DEINITIALIZED = hipErrorDeinitialized;
inline constexpr auto CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED =
    hipErrorHostMemoryAlreadyRegistered;
inline constexpr auto CUDA_ERROR_NOT_READY = hipErrorNotReady;
inline constexpr auto CUDA_ERROR_OUT_OF_MEMORY = hipErrorOutOfMemory;
inline constexpr auto CUDA_ERROR_STREAM_CAPTURE_IMPLICIT = hipErrorStreamCaptureImplicit;

inline constexpr auto CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS =
    hipDeviceAttributePageableMemoryAccess;
inline constexpr auto CU_EVENT_DEFAULT = hipEventDefault;
inline constexpr auto CU_EVENT_DISABLE_TIMING = hipEventDisableTiming;
inline constexpr auto CU_EVENT_WAIT_DEFAULT = 0;
inline constexpr auto CU_GRAPH_USER_OBJECT_MOVE = hipGraphUserObjectMove;
inline constexpr auto CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = hipIpcMemLazyEnablePeerAccess;
inline constexpr auto CU_MEMHOSTALLOC_DEVICEMAP = hipHostMallocMapped;
inline constexpr auto CU_MEMHOSTALLOC_PORTABLE = hipHostMallocPortable;
inline constexpr auto CU_MEMHOSTREGISTER_DEVICEMAP = hipHostRegisterMapped;
inline constexpr auto CU_MEMHOSTREGISTER_PORTABLE = hipHostRegisterPortable;
inline constexpr auto CU_MEM_ATTACH_GLOBAL = hipMemAttachGlobal;
inline constexpr auto CU_STREAM_CAPTURE_MODE_RELAXED = hipStreamCaptureModeRelaxed;
inline constexpr auto CU_STREAM_CAPTURE_STATUS_ACTIVE = hipStreamCaptureStatusActive;
inline constexpr auto CU_STREAM_CAPTURE_STATUS_NONE = hipStreamCaptureStatusNone;
inline constexpr auto CU_STREAM_NON_BLOCKING = hipStreamNonBlocking;
inline constexpr auto CU_USER_OBJECT_NO_DESTRUCTOR_SYNC = hipUserObjectNoDestructorSync;

}  // namespace symmem
// NOLINTEND(readability-identifier-naming)

// These two are casts, which no constant can hold.
#define CU_STREAM_LEGACY hipStreamLegacy
#define CU_STREAM_PER_THREAD hipStreamPerThread
