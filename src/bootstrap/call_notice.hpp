#pragma once

#include <atomic>
#include <cstdint>

#include "plan/signature_cell.hpp"

namespace symmem::bootstrap {

/// What a rank's `CallOrder` publishes to its peers.
struct CallNotice {
  /// A lower bound on the collectives that the rank has called, or 0 if peers must not draw
  /// conclusions from the count. Storing it releases `latest`.
  std::atomic<std::uint64_t> collectives;
  plan::SignatureCell latest;
  std::atomic<bool> in_set_up;
};

}  // namespace symmem::bootstrap
