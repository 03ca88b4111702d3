// Channel barriers and signals, in stream order.

#include <symmem/device/barrier.cuh>
#include <symmem/device/signal.cuh>
#include <symmem/device/vector.cuh>

#include <symmem/device/abort.cuh>
#include "backend/gpu/protocols.hpp"

namespace symmem::gpu {
namespace {

struct Signal {
  GroupHandle group;
  int peer;
  int channel;
};

/// Runs `step` unless a rank has given up, and counts the call if it succeeds.
template <class Step>
__device__ void run_counted(const GroupHandle& group, Step step) {
  const detail::OpenCall call = detail::begin_call(group);
  if (device::nobody_gave_up(group) && step() && threadIdx.x == 0) detail::count_call(group, call);
}

__global__ void channel_barrier(const __grid_constant__ Signal parameter) {
  const auto& p = device::grid_constant(parameter);
  device::Barrier barrier(device::Block(), p.group, p.channel);
  run_counted(p.group, [&] { return barrier.arrive_and_wait(std::memory_order_acq_rel); });
}

__global__ void put_signal(const __grid_constant__ Signal parameter) {
  const auto& p = device::grid_constant(parameter);
  run_counted(p.group, [&] {
    device::put_signal(device::Thread(), p.group, p.peer, p.channel, std::memory_order_release);
    return true;
  });
}

__global__ void wait_signal(const __grid_constant__ Signal parameter) {
  const auto& p = device::grid_constant(parameter);
  run_counted(p.group, [&] {
    return device::wait_signal(device::Thread(), p.group, p.peer, p.channel,
                               std::memory_order_acquire);
  });
}

__global__ void catch_up(const __grid_constant__ Signal parameter) {
  const auto& p = device::grid_constant(parameter);
  run_counted(p.group, [] { return true; });
}

}  // namespace

Signals load_signals(const Launcher& launcher) {
  const auto bind = [&](void (*function)(Signal), Grid grid) {
    return [=, kernel = launcher.load(function)](const backend::Call& call, int peer = 0,
                                                 int channel = 0) {
      launcher.launch(kernel, grid, call, Signal{{}, peer, channel});
    };
  };
  const Grid thread_per_rank = launcher.spread(0);
  return {
      .channel_barrier = [launch = bind(&channel_barrier, thread_per_rank)](
                             const backend::Call& call, int channel) { launch(call, 0, channel); },
      .put = bind(&put_signal, {1, 1}),
      .wait = bind(&wait_signal, {1, 1}),
      .catch_up = bind(&catch_up, {1, 1})};
}

}  // namespace symmem::gpu
