// What a suspended group's addresses lead to, so that a graph which is replayed by mistake fails
// the group. A kernel that touched an unmapped address would cost the process its CUDA context.
//
// All the suspended groups of a GPU share two granules. One stands in for each group's state, and
// says that the group has failed: a kernel that finds it goes straight to its hold, which `Monitor`
// sees. The other takes every other access, such as a copy engine's to the staging.
#pragma once

#include <cstddef>
#include <memory>

#include "backend/gpu/driver/driver_resources.hpp"

namespace symmem::gpu {

/// Every member needs a `Gpu::enter` scope.
class Tripwire {
 public:
  static std::shared_ptr<Tripwire> of(Gpu& gpu);

  explicit Tripwire(Gpu& gpu);

  /// Maps every granule of a reserved range. `state` is where a group's state would be, or 0.
  void cover(CUdeviceptr begin, std::size_t bytes, CUdeviceptr state,
             DriverResources& mappings) const;

 private:
  DriverResources resources_;
  std::size_t granule_;
  Handle failed_state_;
  Handle sink_;
};

}  // namespace symmem::gpu
