#pragma once

#include "backend/gpu/driver/driver.hpp"

namespace symmem::gpu {

enum class Provenance {
  unknown,  // Not known to CUDA: ordinary host memory, or no memory at all.
  host,
  managed,
  pool,
  legacy,  // From `cudaMalloc`.
  other_device_memory,
};

/// What the driver knows of an address.
struct PointerAttributes {
  Provenance provenance;
  int ordinal;
  unsigned long long buffer_id;  // Of its range of addresses.
  unsigned long long block_id;   // Of the physical memory. Neither is ever used again.
};

/// Needs a current context. Legal during a capture.
PointerAttributes inspect(const Driver& driver, const void* address);

}  // namespace symmem::gpu
