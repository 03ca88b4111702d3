#pragma once

#include <cstddef>
#include <vector>

#include "backend/gpu/nvidia/gpu.hpp"
#include "backend/gpu/nvidia/ticket.hpp"
#include "base/settings.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

/// Where a rank runs.
struct Seat {
  os::Token process;
  CUuuid gpu;
};

/// How a group shares memory. All ranks derive the same terms from what each can do.
struct Terms {
  std::vector<Seat> seats;
  bool spans_machines = false;
  Path path = Path::descriptor;  // Of the memory that the group allocates.
  bool multicast = false;
  std::size_t granularity = 1;            // Suits every rank's virtual memory.
  std::size_t multicast_granularity = 1;  // Suits the switch too.
};

/// Collective. Throws unless every rank can map every other's memory.
Terms agree_on_terms(Gpu& gpu, bootstrap::Team& team, const Settings& settings);

CUmulticastObjectProp multicast_properties(int ranks, std::size_t bytes, Path path);

}  // namespace symmem::gpu
