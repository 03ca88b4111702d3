// Shares a long message among a grid's warps, first come, first served. With fixed shares, the
// warps that memory serves worst would set the call's time.
#pragma once

#include <cstddef>

#include <symmem/device/session.cuh>

namespace symmem::gpu {

/// Calls `work(start)` in one whole warp for each whole part of `bytes`, and returns where those
/// end. If a warp would get only a few, fixed shares are faster: it then does nothing and returns
/// 0.
///
/// All the grid's threads call it, at most once in a collective. Ranks differ in which block takes
/// a part, so it suits only work that no barrier but the last has to cover.
template <class Work>
[[nodiscard]] __device__ __forceinline__ std::size_t deal(const Session& call, std::size_t bytes,
                                                          unsigned part_bytes, Work work) {
  constexpr unsigned kWarp = device::Warp::kSize;
  constexpr unsigned kFewestTurns = 6;
  const device::Threads threads = interleaved_grid(call.block());
  const unsigned warps = threads.count / kWarp;
  if (bytes < kFewestTurns * warps * part_bytes) [[likely]] {
    return 0;
  }

  const auto parts = static_cast<unsigned>(bytes / part_bytes);
#pragma unroll 1
  for (unsigned part = threads.index / kWarp; part < parts;) {
    // Each part draws one ticket, so the last leaves the counter at 0 for the next call.
    unsigned ticket = 0;
    if (threads.index % kWarp == 0) ticket = atomicInc(&workspace(call.group()).dealt, parts - 1);
    work(std::size_t{part} * part_bytes);
    part = warps + __shfl_sync(~0U, ticket, 0);
  }
  return std::size_t{parts} * part_bytes;
}

}  // namespace symmem::gpu
