#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <symmem/stream.hpp>

#include "backend/call.hpp"
#include "backend/gpu/launcher.hpp"
#include "collectives/send_recv/gpu/layout.hpp"
#include "collectives/send_recv/gpu/state.hpp"

namespace symmem::gpu::messages {

/// Loads a group's kernels for send and receive, and picks one for each batch.
class Transfers {
 public:
  using Messages = std::span<const backend::Message>;

  /// The launcher's scratch is a `MessageState`.
  Transfers(const Launcher& launcher, MessageCounters* counters);

  void operator()(const backend::Call& call, Messages sends, Messages receives) const;

  /// As if every link had taken `steps` more.
  void fast_forward(std::uint64_t steps, StreamView stream) const;

 private:
  struct ShortKernel {
    Kernel kernel;
    unsigned burst_bytes;
  };

  Launcher launcher_;
  MessageCounters* counters_;
  Layout layout_;
  std::array<ShortKernel, 3> short_;  // From the shortest bursts on.
  Kernel few_;
  Kernel many_;
  Kernel skip_;
};

}  // namespace symmem::gpu::messages
