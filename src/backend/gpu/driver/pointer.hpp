// What the driver knows of an address. Each vendor's pointer.cpp asks it.
#pragma once

#include <cstddef>

#include "backend/gpu/driver/driver.hpp"

namespace symmem::gpu {

class Gpu;

enum class Provenance {
  unknown,  // Not known to the driver: ordinary host memory, or no memory at all.
  host,
  managed,
  pool,
  legacy,  // From `cudaMalloc`.
  other_device_memory,
};

struct PointerAttributes {
  Provenance provenance;
  int ordinal;
  unsigned long long buffer_id;  // Of its range of addresses.
  unsigned long long block_id;   // Of the physical memory. Neither is ever used again.
};

/// The allocation or the reservation that holds an address.
struct AddressRange {
  bool has_memory = false;
  int owner = 0;
  bool reachable = false;  // By the GPU that asked, as far as the driver tells.
  CUdeviceptr start = 0;   // 0 if there is neither.
  std::size_t size = 0;
};

// Both need a current context, and are legal during a capture.
PointerAttributes inspect(const Driver& driver, const void* address);
AddressRange range_at(Gpu& gpu, const void* address);

}  // namespace symmem::gpu
