#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "backend/gpu/nvidia/driver_resources.hpp"
#include "backend/gpu/nvidia/multicast.hpp"
#include "backend/gpu/nvidia/shared_allocation.hpp"
#include "backend/gpu/nvidia/sharing_mode.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

/// One block of each rank, mapped here. Windows are ranges of it.
struct Mapping {
  explicit Mapping(Gpu& gpu) : resources(gpu) {}

  DriverResources resources;
  SharedAllocation mine;
  std::vector<std::byte*> addresses;  // By rank.
  std::size_t stride = 0;             // 0 unless they lie side by side.

  bool multicast_tried = false;
  std::unique_ptr<Multicast> multicast;  // After `resources`: unbound before the memory goes.
};

/// Local: what peers need in order to map this rank's block. Needs `Gpu::enter`.
bootstrap::Payload export_allocation(Gpu& gpu, const SharingMode& mode,
                                     const SharedAllocation& allocation);

/// Local: maps the blocks that all ranks offered. Needs `Gpu::enter`.
void map_allocations(Gpu& gpu, const SharingMode& mode, int rank,
                     const std::vector<bootstrap::Payload>& exports, Mapping& mapping);

}  // namespace symmem::gpu
