#pragma once

#include <cstddef>

#include "backend/gpu/nvidia/holdings.hpp"
#include "backend/gpu/nvidia/terms.hpp"
#include "backend/window.hpp"

namespace symmem::gpu {

/// A whole allocation that a rank shares.
struct Block {
  Path path = Path::descriptor;
  std::size_t size = 0;
  CUdeviceptr address = 0;  // In its own process; 0 for virtual memory that is not mapped yet.
  Handle handle = 0;        // In its own process; 0 for legacy IPC.
  backend::AllocationId id = {};
};

// Both need `Gpu::enter`, and leave the block's handle in `holdings`.

/// The size is rounded up to `granularity`.
Block create_block(Gpu& gpu, Holdings& holdings, Path path, std::size_t bytes,
                   std::size_t granularity);

/// The allocation that holds the range. Throws the reason if it cannot be shared on these terms.
Block find_block(Gpu& gpu, Holdings& holdings, const Terms& terms, const void* data,
                 std::size_t bytes);

}  // namespace symmem::gpu
