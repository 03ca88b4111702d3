// HIP's runtime, under the CUDA names that cuda.cpp uses.
#pragma once

#include <hip/hip_runtime_api.h>

// NOLINTBEGIN(readability-identifier-naming): they are CUDA's names.
namespace symmem::cli {

using CUgraphExec_st = hipGraphExec;
using cudaError_t = hipError_t;
using cudaGraph_t = hipGraph_t;
using cudaGraphExec_t = hipGraphExec_t;

inline constexpr auto cudaSuccess = hipSuccess;
inline constexpr auto cudaStreamCaptureModeThreadLocal = hipStreamCaptureModeThreadLocal;

inline constexpr auto cudaGetErrorString = hipGetErrorString;
inline constexpr auto cudaGraphDestroy = hipGraphDestroy;
inline constexpr auto cudaGraphExecDestroy = hipGraphExecDestroy;
inline constexpr auto cudaGraphInstantiate = hipGraphInstantiateWithFlags;
inline constexpr auto cudaGraphLaunch = hipGraphLaunch;
inline constexpr auto cudaMemGetInfo = hipMemGetInfo;
inline constexpr auto cudaStreamBeginCapture = hipStreamBeginCapture;
inline constexpr auto cudaStreamEndCapture = hipStreamEndCapture;

}  // namespace symmem::cli
// NOLINTEND(readability-identifier-naming)
