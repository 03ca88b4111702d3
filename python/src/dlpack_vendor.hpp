// What DLPack calls the memory and the default stream of this build's GPUs.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>

namespace symmem::python::dlpack {

#ifdef __HIP_PLATFORM_AMD__
inline constexpr int kGpu = nanobind::device::rocm::value;
inline constexpr int kPinnedHost = nanobind::device::rocm_host::value;
inline constexpr int kManaged = kGpu;  // ROCm has no type for it.
inline constexpr std::uintptr_t kDefaultStream = 0;
#else
inline constexpr int kGpu = nanobind::device::cuda::value;
inline constexpr int kPinnedHost = nanobind::device::cuda_host::value;
inline constexpr int kManaged = nanobind::device::cuda_managed::value;
inline constexpr std::uintptr_t kDefaultStream = 1;
#endif

}  // namespace symmem::python::dlpack
