// The GPU protocols. Each `load_` function loads its kernels, and returns what launches them.
#pragma once

#include <cstdint>
#include <functional>

#include "backend/call.hpp"
#include "backend/gpu/launcher.hpp"

namespace symmem::gpu {

struct Signals {
  std::function<void(const backend::Call&, int channel)> channel_barrier;
  std::function<void(const backend::Call&, int peer, int channel)> put;
  std::function<void(const backend::Call&, int peer, int channel)> wait;
  std::function<void(const backend::Call&)> catch_up;
};
Signals load_signals(const Launcher& launcher);

/// A kernel that stores the GPU's timer where its parameter points.
const void* read_timer_kernel();

std::function<void(std::uint64_t steps, StreamView)> load_fast_forward(const Launcher& launcher);

}  // namespace symmem::gpu
