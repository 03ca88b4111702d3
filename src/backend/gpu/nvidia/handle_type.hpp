#pragma once

#include "backend/gpu/driver/shareable_handle.hpp"

namespace symmem::gpu {

inline CUmemAllocationHandleType handle_type(Path path) noexcept {
  return path == Path::fabric ? CU_MEM_HANDLE_TYPE_FABRIC
                              : CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
}

}  // namespace symmem::gpu
