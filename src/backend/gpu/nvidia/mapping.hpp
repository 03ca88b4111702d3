#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "backend/gpu/nvidia/block.hpp"
#include "backend/gpu/nvidia/holdings.hpp"
#include "backend/gpu/nvidia/multicast.hpp"
#include "backend/gpu/nvidia/terms.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

/// One block of each rank, mapped here. Windows are ranges of it.
struct Mapping {
  explicit Mapping(Gpu& gpu) : holdings(gpu) {}

  Holdings holdings;
  Block mine;
  std::vector<std::byte*> blocks;  // By rank.
  std::size_t stride = 0;          // 0 unless they lie side by side.

  bool multicast_tried = false;
  std::unique_ptr<Multicast> multicast;  // After `holdings`: unbound before the memory goes.
};

/// Local: what peers need in order to map this rank's block. Needs `Gpu::enter`.
bootstrap::Parcel offer_block(Gpu& gpu, const Terms& terms, const Block& block);

/// Local: maps the blocks that all ranks offered. Needs `Gpu::enter`.
void map_offers(Gpu& gpu, const Terms& terms, int rank,
                const std::vector<bootstrap::Parcel>& offers, Mapping& mapping);

}  // namespace symmem::gpu
