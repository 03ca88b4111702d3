#pragma once

#include <cstdint>

#include "plan/thresholds.hpp"

namespace symmem::plan {

enum class Backend : std::uint8_t { host, gpu, islands };

/// All that the choice of a kernel knows about a group. It is the same on every rank.
struct Target {
  Backend backend;
  int ranks;
  Thresholds thresholds;
  Topology topology = Topology::host;  // Of ranks that share memory.
};

}  // namespace symmem::plan
