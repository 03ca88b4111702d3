#pragma once

#include <cstddef>
#include <string_view>

#include "backend/gpu/driver/borrowed_handles.hpp"
#include "backend/gpu/driver/driver_resources.hpp"
#include "backend/gpu/driver/pointer.hpp"
#include "backend/gpu/driver/sharing_mode.hpp"
#include "backend/window.hpp"

namespace symmem::gpu {

/// A whole allocation that a rank shares.
struct SharedAllocation {
  Path path = Path::descriptor;
  std::size_t size = 0;
  CUdeviceptr address = 0;  // In its own process; 0 for virtual memory that is not mapped yet.
  Handle handle = {};       // In its own process; 0 for legacy IPC.
  backend::AllocationId id = {};
};

// Both functions need a `Gpu::enter` scope, and leave the allocation's handle in their second
// argument.

/// The size is rounded up to `granularity`. Flags may take another path than the one asked for.
SharedAllocation create_allocation(Gpu& gpu, DriverResources& resources, Path path,
                                   std::size_t bytes, std::size_t granularity, Contents contents);

/// The allocation that holds the range. Throws, with the reason, if it cannot be shared in `mode`.
SharedAllocation find_allocation(Gpu& gpu, BorrowedHandles& handles, const SharingMode& mode,
                                 const void* data, std::size_t bytes);

/// The vendor's part of that. It completes an allocation whose address and size are known.
void identify_virtual_memory(Gpu& gpu, BorrowedHandles& handles, const SharingMode& mode,
                             const PointerAttributes& pointer, SharedAllocation& allocation);

[[noreturn]] void refuse_to_share(std::string_view reason);
void require_memory_on(const Gpu& gpu, int ordinal);

}  // namespace symmem::gpu
