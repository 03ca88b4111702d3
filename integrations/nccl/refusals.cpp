// The functions of NVIDIA's library that symmem lacks. Without these definitions a program would
// fail to load, or would hand symmem's handles to NVIDIA's code. They read no argument, so they
// declare none, and <nccl.h> leaves them out.
#include "result.hpp"

namespace symmem::nccl {
namespace {

constexpr const char* kDeviceApi =
    "symmem lacks NCCL's device API; its own is <symmem/device/kernel.cuh>";
constexpr const char* kParameters = "symmem has none of NCCL's parameters";

ncclResult_t refuse(const char* function, const char* reason) {
  return guarded(function, [&] { fail(ncclInvalidUsage, reason); });
}

/// For a function whose result is no `ncclResult_t`. Only `ncclGetLastError` has the reason.
template <class Result>
Result refuse_with(Result result, const char* function, const char* reason) {
  refuse(function, reason);
  return result;
}

}  // namespace
}  // namespace symmem::nccl

using namespace symmem::nccl;

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

ncclResult_t ncclDevCommCreate() { return refuse(__func__, kDeviceApi); }
ncclResult_t ncclDevCommDestroy() { return refuse(__func__, kDeviceApi); }
ncclResult_t ncclGetMultimemDevicePointer() { return refuse(__func__, kDeviceApi); }
ncclResult_t ncclGetCftDeviceLeInfo() { return refuse(__func__, kDeviceApi); }
ncclResult_t ncclGetMultimemDeviceLeInfo() { return refuse(__func__, kDeviceApi); }
ncclResult_t ncclGetPeerDeviceLeInfo() { return refuse(__func__, kDeviceApi); }
ncclResult_t ncclLsaBarrierCreateRequirement() { return refuse(__func__, kDeviceApi); }
ncclResult_t ncclGinBarrierCreateRequirement() { return refuse(__func__, kDeviceApi); }
ncclResult_t ncclGinInboxA2ACreateRequirement() { return refuse(__func__, kDeviceApi); }
ncclResult_t ncclGinOutboxCreateRequirement() { return refuse(__func__, kDeviceApi); }
ncclResult_t ncclLLA2ACreateRequirement() { return refuse(__func__, kDeviceApi); }
int ncclLLA2ACalcSlots() { return refuse_with(0, __func__, kDeviceApi); }
ncclTeam_t ncclTeamCft() { return refuse_with(ncclTeam_t{}, __func__, kDeviceApi); }
ncclTeam_t ncclTeamCftMultimem() { return refuse_with(ncclTeam_t{}, __func__, kDeviceApi); }

ncclResult_t ncclParamBind() { return refuse(__func__, kParameters); }
ncclResult_t ncclParamGet() { return refuse(__func__, kParameters); }
ncclResult_t ncclParamGetI8() { return refuse(__func__, kParameters); }
ncclResult_t ncclParamGetI16() { return refuse(__func__, kParameters); }
ncclResult_t ncclParamGetI32() { return refuse(__func__, kParameters); }
ncclResult_t ncclParamGetI64() { return refuse(__func__, kParameters); }
ncclResult_t ncclParamGetU8() { return refuse(__func__, kParameters); }
ncclResult_t ncclParamGetU16() { return refuse(__func__, kParameters); }
ncclResult_t ncclParamGetU32() { return refuse(__func__, kParameters); }
ncclResult_t ncclParamGetU64() { return refuse(__func__, kParameters); }
ncclResult_t ncclParamGetStr() { return refuse(__func__, kParameters); }
ncclResult_t ncclParamGetParameter() { return refuse(__func__, kParameters); }
ncclResult_t ncclParamGetAllParameterKeys() { return refuse(__func__, kParameters); }
void ncclParamDumpAll() { refuse(__func__, kParameters); }

// NVIDIA exports this too. Like `ncclResetDebugInit`, it has nothing to do.
void ncclResetDebugInitInternal() {}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
