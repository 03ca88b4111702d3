#pragma once

#include <cstddef>

#include <symmem/handle.hpp>

#include "backend/call.hpp"

namespace symmem::backend {

/// A kernel of the user's that an engine has loaded, to run as a collective.
class UserKernel {
 public:
  struct Grid {
    int blocks;
    int threads;
    int shared_bytes;  // Dynamic shared memory, for each block.
  };

  virtual ~UserKernel() = default;

  /// 0 if the driver cannot tell, as HIP cannot.
  [[nodiscard]] virtual std::size_t argument_bytes() const = 0;

  /// What the kernel and the group's SM budget allow on this rank.
  [[nodiscard]] virtual Grid largest() const = 0;

  /// The grid that suits `bytes`, whatever the kernel allows. It is the same on all ranks.
  [[nodiscard]] virtual Grid spread(std::size_t bytes) const = 0;

  /// `arguments` is the first member of the kernel's parameter, and is filled in here.
  virtual void launch(const Call& call, Grid grid, GroupHandle& arguments) const = 0;
};

}  // namespace symmem::backend
