// The collectives that take a `ncclCollConfig_t`. Its hints change no result, so each is the plain
// call once the config has been checked.
#include "batch.hpp"
#include "configuration.hpp"

namespace symmem::nccl {
namespace {

void require_only_hints(const ncclCollConfig_t* given) {
  const auto config = read_versioned<ncclCollConfig_t>(given, NCCL_COLLCONFIG_INITIALIZER,
                                                       "NCCL_COLLCONFIG_INITIALIZER");
  const bool selects = config.algSelection != nullptr && *config.algSelection != '\0';
  if (selects && config.forceAlgSelection != 0) {
    fail(ncclInvalidUsage, "symmem has none of NCCL's algorithms, so it cannot run '",
         config.algSelection, "'; set forceAlgSelection to 0");
  }
  if (config.launchCompletionEvent != nullptr) {
    fail(ncclInvalidUsage, "symmem does not record a launchCompletionEvent");
  }
}

ncclResult_t configured(const char* function, const ncclCollConfig_t* config, auto plain_call,
                        auto... arguments) {
  const ncclResult_t checked = batched(function, [&](Batch&) { require_only_hints(config); });
  return checked == ncclSuccess ? plain_call(arguments...) : checked;
}

}  // namespace
}  // namespace symmem::nccl

using namespace symmem::nccl;

extern "C" {

ncclResult_t ncclAllReduceConfig(const void* input, void* output, std::size_t count,
                                 ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                                 cudaStream_t stream, const ncclCollConfig_t* config) {
  return configured(__func__, config, ncclAllReduce, input, output, count, type, op, comm, stream);
}

ncclResult_t ncclReduceConfig(const void* input, void* output, std::size_t count,
                              ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t comm,
                              cudaStream_t stream, const ncclCollConfig_t* config) {
  return configured(__func__, config, ncclReduce, input, output, count, type, op, root, comm,
                    stream);
}

ncclResult_t ncclReduceScatterConfig(const void* input, void* output, std::size_t count,
                                     ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                                     cudaStream_t stream, const ncclCollConfig_t* config) {
  return configured(__func__, config, ncclReduceScatter, input, output, count, type, op, comm,
                    stream);
}

ncclResult_t ncclAllGatherConfig(const void* input, void* output, std::size_t count,
                                 ncclDataType_t type, ncclComm_t comm, cudaStream_t stream,
                                 const ncclCollConfig_t* config) {
  return configured(__func__, config, ncclAllGather, input, output, count, type, comm, stream);
}

ncclResult_t ncclBroadcastConfig(const void* input, void* output, std::size_t count,
                                 ncclDataType_t type, int root, ncclComm_t comm,
                                 cudaStream_t stream, const ncclCollConfig_t* config) {
  return configured(__func__, config, ncclBroadcast, input, output, count, type, root, comm,
                    stream);
}

ncclResult_t ncclAlltoAllConfig(const void* input, void* output, std::size_t count,
                                ncclDataType_t type, ncclComm_t comm, cudaStream_t stream,
                                const ncclCollConfig_t* config) {
  return configured(__func__, config, ncclAlltoAll, input, output, count, type, comm, stream);
}

ncclResult_t ncclGatherConfig(const void* input, void* output, std::size_t count,
                              ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream,
                              const ncclCollConfig_t* config) {
  return configured(__func__, config, ncclGather, input, output, count, type, root, comm, stream);
}

ncclResult_t ncclScatterConfig(const void* input, void* output, std::size_t count,
                               ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream,
                               const ncclCollConfig_t* config) {
  return configured(__func__, config, ncclScatter, input, output, count, type, root, comm, stream);
}

}  // extern "C"
