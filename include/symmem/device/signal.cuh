// Counting signals, on the same channels as `Group::put_signal` and `Group::wait_signal`.
// A peer or channel out of range fails the group.
#pragma once

#include <atomic>
#include <cstdint>

#include <symmem/device/flag.cuh>
#include <symmem/device/jitter.cuh>
#include <symmem/device/scope.cuh>
#include <symmem/device/wait.cuh>

namespace symmem::detail {

/// Counts a signal here, and stores the count to `peer`, with release order. Threads take turns, so
/// that it never goes back. One that has its turn waits for nothing.
inline __device__ __noinline__ void store_signal(const GroupHandle& group, int peer, int channel) {
  std::uint64_t& sent = group.internal.state->signals_sent[channel][peer];
  const auto takes_turn = [&] {
    const std::uint64_t twice = atomicOr(atomic_word(sent), 1);
    if (twice % 2 == 0) {
      isa::store_release(&group.internal.peers[peer]->signals[channel][group.rank], twice / 2 + 1);
      isa::store_release(&sent, twice + 2);  // The next thread acquires it with its own fence.
    }
    isa::reconverge();  // A turn must end within the loop, which lanes in lockstep leave together.
    return twice % 2 == 0;
  };
  spin_until(takes_turn, [&](std::uint64_t) { return joins_failure(group); });
}

}  // namespace symmem::detail

namespace symmem::device {

/// Counts one signal for `peer`, and never waits for it. With release order, the peer that takes
/// the signal with acquire order sees all that the scope's threads wrote before.
template <class Scope>
__device__ void put_signal(Scope scope, const GroupHandle& group, int peer, int channel,
                           std::memory_order order) {
  jitter(group);
  scope.sync();
  if (scope.index != 0 || !detail::check_range(group, peer, channel)) return;
  if (group.internal.over_pcie) {
    detail::store_signal(group, peer, channel);
  } else {
    add_to_flag(&group.internal.peers[peer]->signals[channel][group.rank], 1, order);
  }
}

/// Takes one of `peer`'s signals, for the whole scope.
template <class Scope>
[[nodiscard]] __device__ bool wait_signal(Scope scope, const GroupHandle& group, int peer,
                                          int channel, std::memory_order order) {
  const auto take = [&] {
    std::uint64_t& taken = group.internal.state->signals_taken[channel][peer];
    const std::uint64_t wanted = atomicAdd(detail::atomic_word(taken), 1) + 1;
    return wait_until(group, peer, [&] {
      return has_reached(load_flag(&group.internal.flags->signals[channel][peer], order), wanted);
    });
  };
  return scope.all(scope.index != 0 || (detail::check_range(group, peer, channel) && take()));
}

}  // namespace symmem::device
