#pragma once

#include <cstddef>
#include <memory>

#include "backend/gpu/driver/driver_resources.hpp"
#include "backend/gpu/driver/sharing_mode.hpp"
#include "base/settings.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

/// A multicast (NVLS) address, at which the NVSwitch reaches the first `size` bytes of every rank's
/// memory.
struct Multicast {
  explicit Multicast(Gpu& gpu) : resources(gpu) {}

  DriverResources resources;
  std::byte* address = nullptr;
  std::size_t size = 0;
};

struct MulticastRequest {
  Handle memory;
  std::size_t bytes;         // The same on all ranks, and a multiple of the multicast granularity.
  std::byte* unused;         // The memory's address if its contents do not matter yet, else null.
  CUdeviceptr reserved = 0;  // Where to map it, if the caller owns that range. It needs `unused`.
};

/// Returns 0 if the query fails, which turns multicast off.
std::size_t find_multicast_granularity(Gpu& gpu, const SharingMode& mode);

/// Collective. If anything fails on any rank, all get null and go on without multicast.
std::unique_ptr<Multicast> make_multicast(Gpu& gpu, bootstrap::Team& team, const SharingMode& mode,
                                          const Settings& settings,
                                          const MulticastRequest& request);

}  // namespace symmem::gpu
