// How a kernel learns that a rank has given up. From then on that rank may reuse its memory, so
// what was read from it is not a result.
#pragma once

#include <atomic>
#include <cstdint>

#include <symmem/device/flag.cuh>
#include <symmem/device/scope.cuh>
#include <symmem/device/wait.cuh>

namespace symmem::detail {

__device__ inline const std::uint32_t* aborted_rank_word(const GroupHandle& group) {
  const unsigned notice = blockIdx.x & group.internal.last_abort_notice;
  return &group.internal.flags->aborts[notice].aborted_rank;
}

/// 1 + a rank that has given up, or 0.
[[nodiscard]] __device__ inline std::uint32_t load_aborted_rank(const GroupHandle& group) {
  return device::load_flag(aborted_rank_word(group), std::memory_order_relaxed);
}

/// If a rank has given up, waits until the host knows why, so that the first fault stays first.
[[nodiscard]] __device__ inline bool carry_on(const GroupHandle& group,
                                              std::uint32_t aborted_rank) {
  return aborted_rank == 0 ||
         wait_for_ranks(group, {}, [&] { return static_cast<int>(aborted_rank - 1); });
}

}  // namespace symmem::detail

namespace symmem::device {

/// Follows a block's last read of peers' memory. False in its last thread if a peer had given up.
[[nodiscard]] __device__ inline bool read_in_time(const GroupHandle& group) {
  return threadIdx.x != blockDim.x - 1 || detail::carry_on(group, detail::load_aborted_rank(group));
}

/// Begins a kernel that has no `Session`, so that it passes on nothing that a failed call has
/// spoilt. The same in the whole block.
[[nodiscard]] __device__ inline bool nobody_gave_up(const GroupHandle& group) {
  return Block::all(read_in_time(group));
}

}  // namespace symmem::device
