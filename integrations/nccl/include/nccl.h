/* NCCL's host API as symmem offers it, for ranks on one machine. Names, values and layouts are
 * those of NVIDIA's library, so a program may be compiled against either header. symmem's
 * docs/reference/nccl.md lists the differences in behaviour. */

/* NOLINTBEGIN: this is C, and the names are given. */
#ifndef NCCL_H_
#define NCCL_H_

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* NCCL programs count on getting these. Define the macro to compile with no CUDA toolkit. */
#ifdef SYMMEM_NCCL_NO_CUDA_HEADERS
typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#ifdef __cplusplus
#include <cuda_fp8.h>
#endif
#endif

#define SYMMEM_NCCL 1

/* Less than ncclGetVersion gives: from 2.28 on, programs include <nccl_device.h> too. */
#define NCCL_MAJOR 2
#define NCCL_MINOR 27
#define NCCL_PATCH 0
#define NCCL_SUFFIX ""
#define NCCL_VERSION_CODE 22700

/* Up to 2.8 a code has four digits. */
#define NCCL_VERSION(major, minor, patch) \
  ((major) * ((major) > 2 || (minor) > 8 ? 10000 : 1000) + (minor) * 100 + (patch))

/* Marks a struct that has been initialised. */
#define NCCL_API_MAGIC 0xCAFEBEEF

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Results. */

typedef enum {
  ncclSuccess = 0,
  ncclUnhandledCudaError = 1, /* Also a lack of memory. */
  ncclSystemError = 2,
  ncclInternalError = 3,
  ncclInvalidArgument = 4,
  ncclInvalidUsage = 5, /* Also ranks that disagree, and what this library lacks. */
  ncclRemoteError = 6,  /* A peer is lost or late, or the communicator was aborted. */
  ncclInProgress = 7,
  ncclTimeout = 8, /* Never given: a late peer is ncclRemoteError. */
  ncclNumResults = 9
} ncclResult_t;

typedef struct ncclComm* ncclComm_t;
#define NCCL_COMM_NULL NULL

ncclResult_t ncclGetVersion(int* version);
const char* ncclGetErrorString(ncclResult_t result);

/* The cause of the last error that this thread was given. `comm` may be null. */
const char* ncclGetLastError(ncclComm_t comm);

/* Making communicators. These are collective, and a thread that drives several ranks groups them.
 */

#define NCCL_UNIQUE_ID_BYTES 128
typedef struct {
  char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

/* Start from NCCL_CONFIG_INITIALIZER. Only the fields with a comment have an effect. */
typedef struct ncclConfig_v23100 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int blocking; /* 0: initialise in the background, and finalise without waiting. */
  int cgaClusterSize;
  int minCTAs;
  int maxCTAs; /* The most thread blocks that a collective uses; the same on all ranks. */
  const char* netName;
  int splitShare;
  int trafficClass;
  const char* commName; /* What fault reports call the communicator. */
  int collnetEnable;
  int CTAPolicy;
  int shrinkShare;
  int nvlsCTAs;
  int nChannelsPerNetPeer;
  int nvlinkCentricSched;
  int graphUsageMode; /* 0 or 1: the program orders graph launches against other calls itself. */
  int numRmaCtx;
  int maxP2pPeers;
  int graphStreamOrdering;
  int launchOrderImplicit;
  int numRmaSig;
  int rmaEagerInit;
  int hostCftMode;
  int nvlsHostMode;
} ncclConfig_t;

#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_CONFIG_UNDEF_PTR NULL
#define NCCL_CTA_POLICY_DEFAULT 0
#define NCCL_CTA_POLICY_EFFICIENCY 1
#define NCCL_CTA_POLICY_ZERO 2

/* clang-format off */
#define NCCL_CONFIG_INITIALIZER                                                       \
  {sizeof(ncclConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE,                           \
   INT_MIN, INT_MIN, INT_MIN, INT_MIN, NULL, INT_MIN, INT_MIN, NULL,                  \
   INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN,            \
   INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN}
/* clang-format on */

#define NCCL_SPLIT_NOCOLOR (-1)
#define NCCL_SHRINK_DEFAULT 0
#define NCCL_SHRINK_ABORT 1

/* One process makes an id and hands it to all ranks. It opens nothing, and names this machine.
 * Processes with the same NCCL_COMM_ID get the same id. */
ncclResult_t ncclGetUniqueId(ncclUniqueId* id);

/* The rank uses the current CUDA device. */
ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config);
ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int size, int rank, int id_count,
                                      ncclUniqueId* ids, ncclConfig_t* config);

/* All `size` ranks at once. Rank r is on `devices[r]`, or on device r if that is null. */
ncclResult_t ncclCommInitAll(ncclComm_t* comms, int size, const int* devices);

/* `child` holds the ranks of one color, ordered by key, or null for NCCL_SPLIT_NOCOLOR. */
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child,
                           ncclConfig_t* config);

/* Called by all ranks but the excluded ones, which may be dead. */
ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int excluded_count, ncclComm_t* child,
                            ncclConfig_t* config, int flags);

/* The id for the next ncclCommGrow of `comm`. It is local. */
ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* id);

/* The ranks of `comm` keep their numbers. They pass -1 for `rank`, and need no id. A new rank
 * passes a null `comm`, the id and its number. */
ncclResult_t ncclCommGrow(ncclComm_t comm, int size, const ncclUniqueId* id, int rank,
                          ncclComm_t* child, ncclConfig_t* config);

/* Ending communicators. These are local. */

/* Waits for the communicator's queued calls, and refuses further ones. */
ncclResult_t ncclCommFinalize(ncclComm_t comm);

/* Does the same, and releases the communicator. Calls that have failed are aborted, and it gives
 * their error. */
ncclResult_t ncclCommDestroy(ncclComm_t comm);

/* Releases it without waiting, from any thread. Unfinished calls end, and fail it on all ranks. */
ncclResult_t ncclCommAbort(ncclComm_t comm);

#define NCCL_REVOKE_DEFAULT 0

/* Ends unfinished calls as aborting does, but keeps the handle: to split, shrink, grow or destroy.
 */
ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags);

#define NCCL_SUSPEND_MEM 0x01

/* Collective. Waits for the GPU, and gives back the communicator's memory but not its addresses, so
 * captured graphs are valid again after ncclCommResume. Until then its calls are ncclInvalidUsage.
 * Windows keep their contents. With no flag it does nothing. */
ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags);

/* Collective. If a rank lacks the memory, all stay suspended and may call it again. */
ncclResult_t ncclCommResume(ncclComm_t comm);

/* Questions. */

typedef enum {
  ncclStatGpuMemSuspend = 0,   /* The bytes that ncclCommSuspend gives back, or has. */
  ncclStatGpuMemSuspended = 1, /* 1 while it is suspended, and otherwise 0. */
  ncclStatGpuMemPersist = 2,   /* The bytes that it keeps. */
  ncclStatGpuMemTotal = 3      /* The sum of the two. */
} ncclCommMemStat_t;

ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t stat, uint64_t* value);

ncclResult_t ncclCommCount(const ncclComm_t comm, int* size);
ncclResult_t ncclCommUserRank(const ncclComm_t comm, int* rank);
ncclResult_t ncclCommCuDevice(const ncclComm_t comm, int* device);

/* Never blocks. A call that has failed holds its stream until ncclCommAbort. */
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state);

/* Start from NCCL_COMM_PROPERTIES_INITIALIZER. The fields without a comment come back as 0. */
typedef struct ncclCommProperties {
  size_t size;          /* Kept. */
  unsigned int magic;   /* Kept. */
  unsigned int version; /* Kept. */
  int rank;             /* As ncclCommUserRank. */
  int nRanks;           /* As ncclCommCount. */
  int cudaDev;          /* As ncclCommCuDevice. */
  int nvmlDev;          /* -1: symmem does not use NVML. */
  bool deviceApiSupport;
  bool multimemSupport;
  int ginType;
  int nLsaTeams;       /* 1. */
  bool hostRmaSupport; /* True. */
  int railedGinType;
  uint64_t commHash; /* The same on all ranks. */
  int ginMinStride;
  int ginConnectionType;
  bool ginSupport[64];
  size_t devCommRuntimeVersionSize;
  bool cftSupport;
  bool cftMulticastSupport;
  bool cftCountedSupport;
} ncclCommProperties_t;

/* clang-format off */
#define NCCL_COMM_PROPERTIES_INITIALIZER                                              \
  {sizeof(ncclCommProperties_t), NCCL_API_MAGIC, NCCL_VERSION_CODE,                   \
   0, 0, 0, 0, false, false, 0, 0, false, 0, 0, 0, 0, {false}, 0, false, false, false}
/* clang-format on */

ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t* properties);

/* Every `stride`-th rank of a communicator. A bad handle gives a team of none, or the rank -1. */
typedef struct ncclTeam {
  int nRanks;
  int rank;
  int stride;
} ncclTeam_t;

ncclTeam_t ncclTeamWorld(ncclComm_t comm);
ncclTeam_t ncclTeamLsa(ncclComm_t comm);  /* The ranks that share memory with this one: all. */
ncclTeam_t ncclTeamRail(ncclComm_t comm); /* This rank alone. */
int ncclTeamRankToWorld(ncclComm_t comm, ncclTeam_t team, int rank);
int ncclTeamRankToLsa(ncclComm_t comm, ncclTeam_t team, int rank);

/* Memory. Collectives take any memory, and use that of a window with no copy. */

/* A handle, which no kernel can read through. */
typedef struct ncclWindow_vidmem* ncclWindow_t;
#define NCCL_WIN_DEFAULT 0
#define NCCL_WIN_COLL_SYMMETRIC 1
#define NCCL_WIN_STRICT_ORDERING 2
#define NCCL_WIN_REQUIRED_ALIGNMENT 4096 /* symmem takes any. */

/* On the current device. Like cudaFree, freeing waits for that device. */
ncclResult_t ncclMemAlloc(void** data, size_t bytes);
ncclResult_t ncclMemFree(void* data);

/* Collective. Sizes may differ from rank to rank. Deregistering is local. */
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* data, size_t bytes, ncclWindow_t* window,
                                    int flags);
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window);

/* The `data` that this rank registered. */
ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void** data);

/* Where this rank's kernels find a place in `peer`'s window. */
ncclResult_t ncclGetPeerDevicePointer(ncclWindow_t window, size_t offset, int peer, void** address);
ncclResult_t ncclGetLsaDevicePointer(ncclWindow_t window, size_t offset, int peer, void** address);

/* Gives null: windows have no multicast address. */
ncclResult_t ncclGetLsaMultimemDevicePointer(ncclWindow_t window, size_t offset, void** address);

/* Local, so it maps nothing and makes no call faster. */
ncclResult_t ncclCommRegister(const ncclComm_t comm, void* data, size_t bytes, void** handle);
ncclResult_t ncclCommDeregister(const ncclComm_t comm, void* handle);

/* Types and reductions. */

typedef enum {
  ncclInt8 = 0,
  ncclUint8 = 1,
  ncclInt32 = 2,
  ncclUint32 = 3,
  ncclInt64 = 4,
  ncclUint64 = 5,
  ncclFloat16 = 6,
  ncclFloat32 = 7,
  ncclFloat64 = 8,
  ncclBfloat16 = 9,
  ncclFloat8e4m3 = 10,
  ncclFloat8e5m2 = 11,
  ncclNumTypes = 12,

  ncclChar = ncclInt8,
  ncclInt = ncclInt32,
  ncclHalf = ncclFloat16,
  ncclFloat = ncclFloat32,
  ncclDouble = ncclFloat64
} ncclDataType_t;

typedef enum {
  ncclSum = 0,
  ncclProd = 1,
  ncclMax = 2,
  ncclMin = 3,
  ncclAvg = 4,
  ncclNumOps = 5, /* Pre-multiplied sums take the values from here on. */
  ncclMaxRedOp = INT_MAX
} ncclRedOp_t;

typedef enum {
  ncclScalarDevice = 0,       /* Read each time a collective runs. */
  ncclScalarHostImmediate = 1 /* Copied at once. */
} ncclScalarResidence_t;

/* A sum to which this rank gives its input times `scalar`, for this communicator and type. It may
 * be destroyed while calls that use it are still queued. */
ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm);
ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm);

/* Collectives. They are queued on `stream`, and can be captured. Where one operand is larger, it
 * has `count` elements for each rank. A call is in place if its operands coincide, or if the
 * smaller is this rank's part of the larger. An operand that only the root has is ignored
 * elsewhere. */

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclBcast(void* data, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream);
ncclResult_t ncclAlltoAll(const void* input, void* output, size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclGather(const void* input, void* output, size_t count, ncclDataType_t type,
                        int root, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                         int root, ncclComm_t comm, cudaStream_t stream);

/* Start from NCCL_COLLCONFIG_INITIALIZER. The fields without a comment are ignored. */
typedef struct ncclCollConfig_v23200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  struct ncclConfigExt* ext;
  int minCTAs;
  int maxCTAs;
  int nvlsCTAs;
  int cgaClusterSize;
  const char* algSelection; /* Refused unless it is empty, */
  int forceAlgSelection;    /* or this is 0. */
  int CTAPolicy;
  uint64_t userProfilerTag;
  cudaEvent_t launchCompletionEvent; /* Refused unless it is null. */
} ncclCollConfig_t;

/* clang-format off */
#define NCCL_COLLCONFIG_INITIALIZER                                                   \
  {sizeof(ncclCollConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE,                       \
   NULL, INT_MIN, INT_MIN, INT_MIN, INT_MIN, NULL, 1, INT_MIN, 0, NULL}
/* clang-format on */

/* The same collectives. `config` may be null. */
ncclResult_t ncclAllReduceConfig(const void* input, void* output, size_t count, ncclDataType_t type,
                                 ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream,
                                 const ncclCollConfig_t* config);
ncclResult_t ncclReduceConfig(const void* input, void* output, size_t count, ncclDataType_t type,
                              ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream,
                              const ncclCollConfig_t* config);
ncclResult_t ncclReduceScatterConfig(const void* input, void* output, size_t count,
                                     ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                                     cudaStream_t stream, const ncclCollConfig_t* config);
ncclResult_t ncclAllGatherConfig(const void* input, void* output, size_t count, ncclDataType_t type,
                                 ncclComm_t comm, cudaStream_t stream,
                                 const ncclCollConfig_t* config);
ncclResult_t ncclBroadcastConfig(const void* input, void* output, size_t count, ncclDataType_t type,
                                 int root, ncclComm_t comm, cudaStream_t stream,
                                 const ncclCollConfig_t* config);
ncclResult_t ncclAlltoAllConfig(const void* input, void* output, size_t count, ncclDataType_t type,
                                ncclComm_t comm, cudaStream_t stream,
                                const ncclCollConfig_t* config);
ncclResult_t ncclGatherConfig(const void* input, void* output, size_t count, ncclDataType_t type,
                              int root, ncclComm_t comm, cudaStream_t stream,
                              const ncclCollConfig_t* config);
ncclResult_t ncclScatterConfig(const void* input, void* output, size_t count, ncclDataType_t type,
                               int root, ncclComm_t comm, cudaStream_t stream,
                               const ncclCollConfig_t* config);

/* Messages match in order, and must agree in count and type. Those of one group make progress
 * together. */

ncclResult_t ncclSend(const void* data, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclRecv(void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream);

/* One-sided calls. Signals are counted for each sender, `signal` and `context`, of which there are
 * 16 each. `flags` must be 0. */

/* Copies any memory to `offset` bytes into `peer`'s window, and then signals. */
ncclResult_t ncclPutSignal(const void* data, size_t count, ncclDataType_t type, int peer,
                           ncclWindow_t window, size_t offset, int signal, int context,
                           unsigned int flags, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclSignal(int peer, int signal, int context, unsigned int flags, ncclComm_t comm,
                        cudaStream_t stream);

typedef struct {
  int opCnt; /* How many signals to take. */
  int peer;
  int sigIdx;
  int ctx;
} ncclWaitSignalDesc_t;

ncclResult_t ncclWaitSignal(int count, ncclWaitSignalDesc_t* waits, ncclComm_t comm,
                            cudaStream_t stream);

/* Groups belong to a thread, and nest. Their calls start at the outermost end, or never if one of
 * them was refused. */

ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

/* Encryption. It applies to TCP sockets, of which symmem has none, so the config is only checked.
 */

typedef enum { NCCL_ENCRYPTION_MODE_NONE = 0, NCCL_ENCRYPTION_MODE_PSK = 1 } ncclEncryptionMode_t;

typedef struct ncclEncryptionConfig_v23200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int mode;
  const char* psk;
} ncclEncryptionConfig_t;

#define NCCL_ENCRYPTION_CONFIG_INITIALIZER \
  {sizeof(ncclEncryptionConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE, 0, NULL}

ncclResult_t ncclSetEncryption(const ncclEncryptionConfig_t* config);

/* Not offered. The library also refuses the functions of NVIDIA's that this header leaves out. */

typedef struct ncclSimInfo_v22200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  float estimatedTime;
} ncclSimInfo_t;

#define NCCL_UNDEF_FLOAT (-1.0f)
#define NCCL_SIM_INFO_INITIALIZER \
  {sizeof(ncclSimInfo_t), 0x74685283, NCCL_VERSION_CODE, NCCL_UNDEF_FLOAT}

/* Ends a group, drops its calls and gives ncclInvalidUsage. */
ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* info);

/* Has nothing to do: NCCL_DEBUG is read at each error. */
void ncclResetDebugInit(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
/* NOLINTEND */
