#pragma once

#include <cuda.h>

#include <mutex>
#include <vector>

#include "backend/gpu/driver/outcome.hpp"

namespace symmem::gpu {

/// The green contexts in which a graph has captured symmem's work. cuda.h says that a wait for the
/// primary context covers them, but in driver 580 it misses the graphs that their streams launch.
class GreenContexts {
 public:
  explicit GreenContexts(const Driver& driver) : driver_(driver) {}

  /// Adds that of `stream`, if it has one.
  void add(CUstream stream);

  /// Waits for all work in those that still exist.
  void synchronize();

 private:
  struct Known {
    CUgreenCtx green;
    CUcontext context;

    /// The program may destroy the context, whose handles then dangle. A stream of it stays safe to
    /// ask, and answers with an error.
    CUstream witness;
  };

  [[nodiscard]] bool exists(const Known& known) const;

  const Driver& driver_;
  std::mutex mutex_;  // Never held across a wait.
  std::vector<Known> known_;
};

}  // namespace symmem::gpu
