// The calls that give a communicator's memory back, take it again, and count it.
#include <cstdint>

#include "batch.hpp"
#include "result.hpp"

namespace symmem::nccl {
namespace {

std::uint64_t statistic(const MemoryUsage& usage, ncclCommMemStat_t which) {
  const std::size_t kept = usage.persistent + usage.buffers;
  switch (which) {
    case ncclStatGpuMemSuspend: return usage.suspendable;
    case ncclStatGpuMemSuspended: return usage.suspended ? 1 : 0;
    case ncclStatGpuMemPersist: return kept;
    case ncclStatGpuMemTotal: return usage.suspendable + kept;
  }
  fail(ncclInvalidArgument, "unknown statistic ", static_cast<int>(which));
}

}  // namespace
}  // namespace symmem::nccl

using namespace symmem::nccl;

extern "C" {

ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags) {
  return batched(__func__, [&](Batch& batch) {
    const Shared communicator = open_communicator(comm);
    require((flags & ~NCCL_SUSPEND_MEM) == 0, "unknown flags ", flags);
    if (flags != 0) batch.add_set_up(communicator, [=] { communicator->suspend(); });
  });
}

ncclResult_t ncclCommResume(ncclComm_t comm) {
  return batched(__func__, [&](Batch& batch) {
    const Shared communicator = open_communicator(comm);
    batch.add_set_up(communicator, [=] { communicator->resume(); });
  });
}

ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t stat, std::uint64_t* value) {
  return guarded(__func__, [&] {
    const Shared communicator = communicators().get(comm);
    communicator->require_joined();
    out(value, "the value") = statistic(communicator->memory_usage(), stat);
  });
}

}  // extern "C"
