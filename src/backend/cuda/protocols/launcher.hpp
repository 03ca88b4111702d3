#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "backend/cuda/context.hpp"
#include "backend/engine.hpp"
#include "base/arithmetic.hpp"

namespace symmem::cuda {

/// A block this large fills an SM's registers. Packet kernels need half as many a thread.
inline constexpr int kMaxThreads = 512;
inline constexpr int kMaxPacketThreads = 2 * kMaxThreads;

/// Launches one group's kernels, in grids that depend only on what all its ranks share.
struct Launcher {
  Context* context;
  GroupHandle group;
  Grid largest;  // Resident on every rank at once.
  bool dependent_launch;

  template <class Parameters>
  [[nodiscard]] Kernel load(void (*kernel)(Parameters)) const {
    return context->load(reinterpret_cast<const void*>(kernel));
  }

  /// For a kernel that calls `await_stream` before it touches global memory. Code for GPUs before
  /// sm_90 cannot, even where it runs on a later one.
  template <class Parameters>
  [[nodiscard]] Kernel load_dependent(void (*function)(Parameters)) const {
    Kernel kernel = load(function);
    kernel.dependent = dependent_launch && kernel.architecture >= 90;
    return kernel;
  }

  /// `parameters.group` is filled in here.
  template <class Parameters>
  void launch(const Kernel& kernel, Grid grid, const backend::Call& call,
              Parameters parameters) const {
    parameters.group = group;
    parameters.group.timeout_ns = call.timeout.count();
    std::memcpy(parameters.group.internal.operation, &call.signature, sizeof(call.signature));
    context->launch(kernel, grid, &parameters, call.stream, group.internal.state);
  }

  /// A thread for each item where the grid allows.
  [[nodiscard]] Grid spread(std::size_t items) const { return spread(items, 128, largest.threads); }
  [[nodiscard]] Grid spread_packets(std::size_t items) const {
    return spread(items, 128, 2 * largest.threads);
  }

  /// For unrolled loops that load `bytes` in all. Idle warps would only take issue slots.
  [[nodiscard]] Grid spread_loads(std::size_t bytes) const {
    constexpr std::size_t kBytesPerThread = 128;
    return spread(bytes / kBytesPerThread, 32, largest.threads);
  }

 private:
  /// Fills blocks to `per_block` items before it adds threads. Each has a thread for each rank's
  /// header on top.
  [[nodiscard]] Grid spread(std::size_t items, std::size_t per_block, int most_threads) const {
    const auto blocks = std::clamp<std::size_t>(divide_up(items, per_block), 1, largest.blocks);
    const std::size_t threads = round_up(divide_up(items, blocks), 32) + round_up(group.size, 32);
    return {static_cast<int>(blocks),
            static_cast<int>(std::min<std::size_t>(threads, most_threads))};
  }
};

}  // namespace symmem::cuda
