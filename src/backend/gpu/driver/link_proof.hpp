// Proves at set-up that every rank's stores reach every other. A driver can grant peer access while
// ACS or an IOMMU drops the writes, and the first call would then wait out its timeout.
#pragma once

#include <optional>
#include <string>

#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/sharing_mode.hpp"
#include "base/settings.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

/// Names a pair of ranks and what went wrong between them. It is the same on all ranks.
using LinkFailure = std::optional<std::string>;

// Both are collective. What is no fault of a link, such as a lack of memory or a lost rank, is
// thrown.

/// Memory that a peer cannot map is a failure too.
LinkFailure prove_peer_access(Gpu& gpu, bootstrap::Team& team, const SharingMode& mode,
                              const Settings& settings);

LinkFailure prove_host_memory(Gpu& gpu, bootstrap::Team& team, const Settings& settings);

}  // namespace symmem::gpu
