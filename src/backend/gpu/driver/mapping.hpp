#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "backend/gpu/driver/driver_resources.hpp"
#include "backend/gpu/driver/multicast.hpp"
#include "backend/gpu/driver/shared_allocation.hpp"
#include "backend/gpu/driver/sharing_mode.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

/// One allocation of each rank, mapped into this process. A `Window` is a range of it.
struct Mapping {
  explicit Mapping(Gpu& gpu) : resources(gpu) {}

  DriverResources resources;
  SharedAllocation mine;
  bool is_borrowed = false;           // The program made `mine`, and may unmap it from any thread.
  std::vector<std::byte*> addresses;  // By rank.
  std::size_t stride = 0;             // 0 unless the allocations lie side by side.

  bool multicast_tried = false;
  // Declared after `resources`, so it is unbound before the memory is released.
  std::unique_ptr<Multicast> multicast;
};

/// Not collective. Returns what peers need to map this rank's allocation. Needs `Gpu::enter`.
bootstrap::Payload export_allocation(Gpu& gpu, const SharingMode& mode,
                                     const SharedAllocation& allocation);

/// Not collective. Creates `mapping.mine`, and does the same for it. Needs `Gpu::enter`.
bootstrap::Payload create_and_export(Gpu& gpu, const SharingMode& mode, std::size_t bytes,
                                     std::size_t granularity, Contents contents, Mapping& mapping);

/// The allocation that such a payload describes.
SharedAllocation exported_allocation(const bootstrap::Payload& payload);

/// Not collective. Maps the allocation that the peer at `location` exported, and returns where.
/// Virtual memory goes to `reserved`. Needs `Gpu::enter`.
CUdeviceptr map_export(Gpu& gpu, const RankLocation& location, const bootstrap::Payload& payload,
                       CUdeviceptr reserved, DriverResources& resources);

/// Not collective. Maps the allocations that all ranks exported. Needs `Gpu::enter`.
void map_allocations(Gpu& gpu, const SharingMode& mode, int rank,
                     const std::vector<bootstrap::Payload>& exports, Mapping& mapping);

}  // namespace symmem::gpu
