// Prints what a compiled program takes from <nccl.h>. It is built against symmem's header and
// against NVIDIA's, and must print the same.
#include <cstddef>
#include <cstdio>
#include <typeinfo>

#include <nccl.h>

#define VALUE(value) std::printf("%s %lld\n", #value, static_cast<long long>(value));
#define FIELD(object, name) \
  VALUE(offsetof(decltype(object), name)) VALUE(sizeof(decltype((object).name)))
#define NUMBER(object, name) FIELD(object, name) VALUE((object).name)
#define FUNCTION(symbol) std::printf("%s %s\n", #symbol, typeid(decltype(symbol)).name());

int main() {
  const ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  const ncclCollConfig_t call = NCCL_COLLCONFIG_INITIALIZER;
  const ncclCommProperties_t facts = NCCL_COMM_PROPERTIES_INITIALIZER;
  const ncclEncryptionConfig_t secret = NCCL_ENCRYPTION_CONFIG_INITIALIZER;
  const ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
  const ncclWaitSignalDesc_t wait{};
  const ncclTeam_t team{};
  // clang-format off
  VALUE(NCCL_VERSION(2, 8, 4)) VALUE(NCCL_VERSION(2, 9, 6)) VALUE(NCCL_VERSION(3, 0, 1))
  VALUE(NCCL_VERSION_CODE == NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH))
  VALUE(sizeof(ncclUniqueId)) VALUE(alignof(ncclUniqueId)) VALUE(sizeof(ncclResult_t))
  VALUE(sizeof(ncclRedOp_t)) VALUE(sizeof(ncclDataType_t)) VALUE(sizeof(ncclScalarResidence_t))
  VALUE(NCCL_CONFIG_UNDEF_INT) VALUE(NCCL_SPLIT_NOCOLOR) VALUE(NCCL_WIN_DEFAULT)
  VALUE(NCCL_WIN_COLL_SYMMETRIC) VALUE(NCCL_SHRINK_DEFAULT) VALUE(NCCL_SHRINK_ABORT)
  VALUE(NCCL_CTA_POLICY_DEFAULT) VALUE(NCCL_CTA_POLICY_EFFICIENCY) VALUE(NCCL_CTA_POLICY_ZERO)
  VALUE(NCCL_WIN_STRICT_ORDERING) VALUE(NCCL_WIN_REQUIRED_ALIGNMENT) VALUE(NCCL_REVOKE_DEFAULT)
  VALUE(NCCL_ENCRYPTION_MODE_NONE) VALUE(NCCL_ENCRYPTION_MODE_PSK) VALUE(ncclTimeout)
  VALUE(ncclNumResults) VALUE(NCCL_SUSPEND_MEM) VALUE(sizeof(ncclCommMemStat_t))
  VALUE(ncclStatGpuMemSuspend) VALUE(ncclStatGpuMemSuspended) VALUE(ncclStatGpuMemPersist)
  VALUE(ncclStatGpuMemTotal)

  VALUE(ncclSuccess) VALUE(ncclUnhandledCudaError) VALUE(ncclSystemError) VALUE(ncclInternalError)
  VALUE(ncclInvalidArgument) VALUE(ncclInvalidUsage) VALUE(ncclRemoteError) VALUE(ncclInProgress)
  VALUE(ncclSum) VALUE(ncclProd) VALUE(ncclMax) VALUE(ncclMin) VALUE(ncclAvg) VALUE(ncclNumOps)
  VALUE(ncclMaxRedOp) VALUE(ncclScalarDevice) VALUE(ncclScalarHostImmediate)
  VALUE(ncclInt8) VALUE(ncclChar) VALUE(ncclUint8) VALUE(ncclInt32) VALUE(ncclInt) VALUE(ncclUint32)
  VALUE(ncclInt64) VALUE(ncclUint64) VALUE(ncclFloat16) VALUE(ncclHalf) VALUE(ncclFloat32)
  VALUE(ncclFloat) VALUE(ncclFloat64) VALUE(ncclDouble) VALUE(ncclBfloat16) VALUE(ncclFloat8e4m3)
  VALUE(ncclFloat8e5m2) VALUE(ncclNumTypes)

  VALUE(sizeof config) NUMBER(config, size) NUMBER(config, magic) FIELD(config, version)
  NUMBER(config, blocking) NUMBER(config, cgaClusterSize) NUMBER(config, minCTAs)
  NUMBER(config, maxCTAs) FIELD(config, netName) NUMBER(config, splitShare)
  NUMBER(config, trafficClass) FIELD(config, commName) NUMBER(config, collnetEnable)
  NUMBER(config, CTAPolicy) NUMBER(config, shrinkShare) NUMBER(config, nvlsCTAs)
  NUMBER(config, nChannelsPerNetPeer) NUMBER(config, nvlinkCentricSched)
  NUMBER(config, graphUsageMode) NUMBER(config, numRmaCtx) NUMBER(config, maxP2pPeers)
  NUMBER(config, graphStreamOrdering) NUMBER(config, launchOrderImplicit) NUMBER(config, numRmaSig)
  NUMBER(config, rmaEagerInit) NUMBER(config, hostCftMode) NUMBER(config, nvlsHostMode)
  VALUE(sizeof call) NUMBER(call, size) NUMBER(call, magic) FIELD(call, ext) NUMBER(call, minCTAs)
  NUMBER(call, maxCTAs) NUMBER(call, nvlsCTAs) NUMBER(call, cgaClusterSize)
  FIELD(call, algSelection) NUMBER(call, forceAlgSelection) NUMBER(call, CTAPolicy)
  NUMBER(call, userProfilerTag) FIELD(call, launchCompletionEvent)
  VALUE(sizeof facts) NUMBER(facts, size) NUMBER(facts, magic) FIELD(facts, rank)
  FIELD(facts, nRanks) FIELD(facts, cudaDev) FIELD(facts, nvmlDev) FIELD(facts, deviceApiSupport)
  FIELD(facts, multimemSupport) FIELD(facts, ginType) FIELD(facts, nLsaTeams)
  FIELD(facts, hostRmaSupport) FIELD(facts, railedGinType) FIELD(facts, commHash)
  FIELD(facts, ginMinStride) FIELD(facts, ginConnectionType) FIELD(facts, ginSupport)
  FIELD(facts, devCommRuntimeVersionSize) FIELD(facts, cftSupport) FIELD(facts, cftMulticastSupport)
  FIELD(facts, cftCountedSupport)
  VALUE(sizeof secret) NUMBER(secret, size) NUMBER(secret, magic) NUMBER(secret, mode)
  FIELD(secret, psk)
  VALUE(sizeof info) NUMBER(info, size) NUMBER(info, magic) NUMBER(info, estimatedTime)
  VALUE(sizeof wait) FIELD(wait, opCnt) FIELD(wait, peer) FIELD(wait, sigIdx) FIELD(wait, ctx)
  VALUE(sizeof team) FIELD(team, nRanks) FIELD(team, rank) FIELD(team, stride)

  FUNCTION(ncclGetVersion) FUNCTION(ncclGetErrorString) FUNCTION(ncclGetLastError)
  FUNCTION(ncclGetUniqueId) FUNCTION(ncclCommInitRank) FUNCTION(ncclCommInitRankConfig)
  FUNCTION(ncclCommInitRankScalable) FUNCTION(ncclCommInitAll) FUNCTION(ncclCommSplit)
  FUNCTION(ncclCommShrink) FUNCTION(ncclCommFinalize) FUNCTION(ncclCommDestroy)
  FUNCTION(ncclCommAbort) FUNCTION(ncclCommCount) FUNCTION(ncclCommUserRank)
  FUNCTION(ncclCommCuDevice) FUNCTION(ncclCommGetAsyncError) FUNCTION(ncclMemAlloc)
  FUNCTION(ncclMemFree) FUNCTION(ncclCommWindowRegister) FUNCTION(ncclCommWindowDeregister)
  FUNCTION(ncclCommRegister) FUNCTION(ncclCommDeregister) FUNCTION(ncclRedOpCreatePreMulSum)
  FUNCTION(ncclRedOpDestroy) FUNCTION(ncclAllReduce) FUNCTION(ncclReduce)
  FUNCTION(ncclReduceScatter) FUNCTION(ncclAllGather) FUNCTION(ncclBroadcast) FUNCTION(ncclBcast)
  FUNCTION(ncclAlltoAll) FUNCTION(ncclGather) FUNCTION(ncclScatter) FUNCTION(ncclSend)
  FUNCTION(ncclRecv) FUNCTION(ncclGroupStart) FUNCTION(ncclGroupEnd) FUNCTION(ncclGroupSimulateEnd)
  FUNCTION(ncclCommGetUniqueId) FUNCTION(ncclCommGrow) FUNCTION(ncclCommRevoke)
  FUNCTION(ncclCommQueryProperties) FUNCTION(ncclTeamWorld) FUNCTION(ncclTeamLsa)
  FUNCTION(ncclTeamRail) FUNCTION(ncclTeamRankToWorld) FUNCTION(ncclTeamRankToLsa)
  FUNCTION(ncclWinGetUserPtr) FUNCTION(ncclGetPeerDevicePointer) FUNCTION(ncclGetLsaDevicePointer)
  FUNCTION(ncclGetLsaMultimemDevicePointer) FUNCTION(ncclAllReduceConfig) FUNCTION(ncclReduceConfig)
  FUNCTION(ncclReduceScatterConfig) FUNCTION(ncclAllGatherConfig) FUNCTION(ncclBroadcastConfig)
  FUNCTION(ncclAlltoAllConfig) FUNCTION(ncclGatherConfig) FUNCTION(ncclScatterConfig)
  FUNCTION(ncclPutSignal) FUNCTION(ncclSignal) FUNCTION(ncclWaitSignal) FUNCTION(ncclSetEncryption)
  FUNCTION(ncclCommSuspend) FUNCTION(ncclCommResume) FUNCTION(ncclCommMemStats)
  // clang-format on
}
