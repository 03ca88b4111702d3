// Advances every counter, so that tests can start from any epoch.

#include <symmem/device/session.cuh>
#include "backend/gpu/protocols.hpp"

namespace symmem::gpu {
namespace {

using detail::calls_until_clearing;
using detail::kCallWeight;
using device::Session;

struct FastForward {
  GroupHandle group;
  std::uint64_t steps;
};

__device__ void advance_counters(const GroupHandle& group, int peer, std::uint64_t steps) {
  for (auto& channel : group.internal.flags->arrivals) channel[peer] += steps;
  for (auto& channel : group.internal.flags->signals) channel[peer] += steps;
  for (auto& channel : group.internal.state->signals_taken) channel[peer] += steps;
  for (auto& channel : group.internal.state->signals_sent) channel[peer] += 2 * steps;
}

/// Skips all collectives but those that clear packet slots, which it runs. It also skips whole
/// rounds of the flags but the last, since those would only clear them again.
__global__ void fast_forward(const __grid_constant__ FastForward parameter) {
  const auto& p = device::grid_constant(parameter);
  if (Session::peer() < p.group.size) advance_counters(p.group, Session::peer(), p.steps);

  const std::uint32_t mask = p.group.internal.packet_mask;
  const std::uint64_t round = arch::last_use(mask) + std::uint64_t{1};
  detail::Launches& collectives = p.group.internal.state->collectives;
  std::uint64_t next = collectives.started / kCallWeight + 1;
  for (const std::uint64_t end = next + p.steps; next != end; ++next) {
    const std::uint64_t idle = (larger<std::uint64_t>((end - next) / round, 1) - 1) * round;
    const std::uint64_t skipped = smaller(end - next, calls_until_clearing(next, mask) + idle);
    device::Block::sync();
    if (threadIdx.x == 0) {
      for (std::uint64_t* counter : {&collectives.started, &collectives.finished})
        device::add_to_flag(counter, skipped * kCallWeight, std::memory_order_relaxed);
    }
    next += skipped;
    if (next == end) return;

    device::Block::sync();
    Session session(p.group);
    if (!session) return;
    session.announce();
    // Not `close`, which would let the next kernel start and draw an epoch.
    if (!device::Block::all(session.check_signature())) return;
    Session::close_elsewhere(p.group);
  }
}

}  // namespace

std::function<void(std::uint64_t, StreamView)> load_fast_forward(const Launcher& launcher) {
  return [=, kernel = launcher.load(&fast_forward)](std::uint64_t steps, StreamView stream) {
    launcher.launch(kernel, launcher.spread(0),
                    {{}, stream, std::chrono::nanoseconds(launcher.group.timeout_ns)},
                    FastForward{{}, steps});
  };
}

}  // namespace symmem::gpu
