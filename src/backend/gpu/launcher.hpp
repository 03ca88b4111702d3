#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <functional>

#include <symmem/arithmetic.hpp>
#include <symmem/device/arch/parameters.hpp>
#include <symmem/device/tiling.hpp>
#include "backend/engine.hpp"
#include "backend/gpu/context.hpp"

namespace symmem::gpu {

class Meter;  // NOLINT(cppcoreguidelines-virtual-class-destructor): it is final.

/// Tells a kernel how to record its call.
void label_call(const Meter& meter, const backend::Call& call, GroupHandle& group);

/// Queues the kernel of a call that `Plan` describes.
template <class Plan>
using Protocol = std::function<void(const backend::Collective&, const Plan&)>;

/// Launches one group's kernels, in grids that depend only on what all its ranks share.
struct Launcher {
  Context* context;
  GroupHandle group;
  PeerPointer<std::byte>
      scratch;  // What the collective asked for, on every rank. It starts zeroed.
  Grid largest;
  bool dependent_launch;
  std::atomic<bool>* captured;  // Set by the first launch that a graph captures.
  const Meter* meter;

  template <class Parameters>
  [[nodiscard]] Kernel load(void (*kernel)(Parameters)) const {
    return context->load(reinterpret_cast<const void*>(kernel));
  }

  /// For a kernel that opens a `Session`, or calls `await_stream`, before it touches global memory.
  /// Code for GPUs before sm_90 cannot, even where it runs on a later one.
  template <class Parameters>
  [[nodiscard]] Kernel load_dependent(void (*function)(Parameters)) const {
    Kernel kernel = load(function);
    kernel.dependent = dependent_launch && kernel.architecture >= 90;
    return kernel;
  }

  /// `parameters.group` is filled in here. `bytes` is about what this rank loads, if that is more
  /// than packets could carry.
  template <class Parameters>
  void launch(Kernel kernel, Grid grid, const backend::Call& call, Parameters parameters,
              std::size_t bytes = 0) const {
    kernel.remote = moves_data(call.signature);
    parameters.group = group;
    parameters.group.timeout_ns = call.timeout.count();
    // A block moves some 20 bytes a nanosecond, so working alone adds a twentieth to such a wait.
    parameters.group.internal.recall_us =
        static_cast<std::uint32_t>(smaller<std::uint64_t>(bytes, call.timeout.count() / 8) / 1000);
    // Behind a long call, the next kernel would only sit on SMs.
    parameters.group.internal.releases_early = kernel.dependent && bytes <= 8 * kMiB;
    std::memcpy(parameters.group.internal.operation, &call.signature, sizeof(call.signature));
    label_call(*meter, call, parameters.group);
    if (!context->launch(kernel, grid, &parameters, call.stream, group.internal.state)) {
      *captured = true;
    }
  }

  /// A thread for each item where the grid allows. `kernel_threads` is the kernel's launch bound.
  [[nodiscard]] Grid spread(std::size_t items, int kernel_threads = arch::kMaxThreads) const {
    return spread(items, 128, kernel_threads / arch::kMaxThreads * largest.threads);
  }

  /// For unrolled loops that load `bytes` in all. Idle warps would only take issue slots.
  [[nodiscard]] Grid spread_loads(std::size_t bytes) const {
    constexpr std::size_t kBytesPerThread = 128;
    Grid grid = spread(bytes / kBytesPerThread, arch::kWarpSize, largest.threads);
    grid.blocks = std::min(grid.blocks, device::Tiling::most_blocks(group.size));
    return grid;
  }

 private:
  /// A fence waits only for the stores of its own domain. So kernels that move data between GPUs
  /// leave the default one, where they would delay the fences of the compute beside them. Signals
  /// and barriers stay, since their fences publish what other work has stored.
  static bool moves_data(const plan::Signature& signature) {
    using enum plan::Operation;
    const plan::Operation operation = signature.operation;
    if (!is_collective(operation)) {
      return operation == send || operation == recv || operation == send_recv;
    }
    return operation != barrier && signature.kernel != plan::KernelId::copy_engine;
  }

  /// Fills blocks to `per_block` items before it adds threads. Each has a thread for each rank's
  /// header on top.
  [[nodiscard]] Grid spread(std::size_t items, std::size_t per_block, int most_threads) const {
    const auto blocks = std::clamp<std::size_t>(divide_up(items, per_block), 1, largest.blocks);
    const std::size_t threads =
        round_up(divide_up(items, blocks), arch::kWarpSize) + round_up(group.size, arch::kWarpSize);
    return {static_cast<int>(blocks),
            static_cast<int>(std::min<std::size_t>(threads, most_threads))};
  }
};

}  // namespace symmem::gpu
