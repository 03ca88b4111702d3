// The table through which every driver call goes, so that tests can fill it with a substitute.
//
// HIP mirrors most of CUDA's driver API, so the files of this folder use CUDA's names for both.
// Where the two differ, they declare a function that nvidia/ and amd/ each define.
#pragma once

#include <cstddef>

#ifdef __HIP_PLATFORM_AMD__
#include "backend/gpu/amd/table.hpp"
#else
#include "backend/gpu/nvidia/table.hpp"
#endif

namespace symmem::gpu {

/// The `Lookup` of the driver that is installed. Throws `unsupported` if there is none.
void* find_in_installed_driver(const char* name);

inline CUdeviceptr device_pointer(const void* address) noexcept {
  return reinterpret_cast<CUdeviceptr>(address);
}

inline std::byte* byte_pointer(CUdeviceptr address) noexcept {
  return reinterpret_cast<std::byte*>(address);
}

}  // namespace symmem::gpu
