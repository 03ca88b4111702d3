#pragma once

#include <algorithm>
#include <cstddef>

#include <symmem/limits.hpp>

#include "plan/partition.hpp"

namespace symmem::gpu {

/// The bounds of an uneven partition, carried among a kernel's parameters so that a graph keeps
/// them.
class Bounds {
 public:
  Bounds(const plan::Partition& partition, int ranks) {
    if (partition.bounds != nullptr) std::copy_n(partition.bounds, ranks + 1, bounds_);
  }

  /// `partition[rank]`, on the device.
  __device__ Range operator()(plan::Partition partition, int rank) const {
    if (partition.bounds != nullptr) [[unlikely]] {
      return {bounds_[rank], bounds_[rank + 1] - bounds_[rank]};
    }
    return partition[rank];
  }

 private:
  std::size_t bounds_[kMaxGpuRanks + 1]{};
};

}  // namespace symmem::gpu
