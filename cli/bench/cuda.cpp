#ifdef __HIP_PLATFORM_AMD__
#include "bench/hip_names.hpp"
#else
#include <cuda_runtime_api.h>
#endif

#include <memory>
#include <string>

#include <symmem/error.hpp>

#include "bench/cuda.hpp"

namespace symmem::cli {
namespace {

void require_success(cudaError_t result, const char* call) {
  if (result != cudaSuccess)
    throw Error(ErrorCode::system, std::string(call) + ": " + cudaGetErrorString(result));
}

}  // namespace

std::function<void()> capture(StreamView stream, const std::function<void()>& calls) {
  require_success(cudaStreamBeginCapture(stream.native(), cudaStreamCaptureModeThreadLocal),
                  "cudaStreamBeginCapture");
  cudaGraph_t graph = nullptr;
  try {
    calls();
  } catch (...) {
    if (cudaStreamEndCapture(stream.native(), &graph) == cudaSuccess)
      static_cast<void>(cudaGraphDestroy(graph));
    throw;
  }
  require_success(cudaStreamEndCapture(stream.native(), &graph), "cudaStreamEndCapture");

  cudaGraphExec_t executable = nullptr;
  const cudaError_t instantiated = cudaGraphInstantiate(&executable, graph, 0);
  static_cast<void>(cudaGraphDestroy(graph));
  require_success(instantiated, "cudaGraphInstantiate");

  return [stream, owned = std::shared_ptr<CUgraphExec_st>(executable, cudaGraphExecDestroy)] {
    require_success(cudaGraphLaunch(owned.get(), stream.native()), "cudaGraphLaunch");
  };
}

std::size_t gpu_memory_in_use() {
  std::size_t free = 0;
  std::size_t total = 0;
  require_success(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  return total - free;
}

}  // namespace symmem::cli
