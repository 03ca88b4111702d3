// Dividing a run of bytes, or a list of jobs, among warps.
#pragma once

#include <cstddef>

#include <symmem/device/scope.cuh>

namespace symmem::device {

/// Whole warps, whose lanes are numbered in order. Only they can shift data across lanes.
struct Warps : Threads {
  /// A block of whole warps.
  __device__ static Warps of_block() { return {{threadIdx.x, blockDim.x}}; }
};

/// A grid whose warps draw the parts of a long run from a counter, first come, first served. With
/// fixed shares, the warps that memory serves worst would set the time. Ranks differ in which block
/// takes a part, so it suits only work that no barrier but the last has to cover.
struct DrawingGrid : Warps {
  unsigned* tickets;  ///< 0 before and after.
  unsigned part_chunks;
};

/// Whether the threads are known to be `Warps`.
__device__ inline bool are_warps(const Threads& /*threads*/) { return false; }
__device__ inline bool are_warps(const Warps& /*warps*/) { return true; }
__device__ inline bool are_warps(const Warp& /*warp*/) { return true; }
__device__ inline bool are_warps(const Block& block) { return block.count % Warp::kSize == 0; }
__device__ inline bool are_warps(const Grid& /*grid*/) { return are_warps(Block()); }

/// Calls `work(start, lane)` in one warp for each chunk of `bytes`.
template <class Work>
__device__ __forceinline__ void for_each_chunk(Warps warps, std::size_t bytes, unsigned chunk_bytes,
                                               Work work) {
#pragma unroll 1
  for (std::size_t start = std::size_t{warps.index / Warp::kSize} * chunk_bytes; start < bytes;
       start += std::size_t{warps.count / Warp::kSize} * chunk_bytes) {
    work(start, warps.index % Warp::kSize);
  }
}

/// Other threads also play the lanes that they lack.
template <class Work>
__device__ __forceinline__ void for_each_chunk(Threads threads, std::size_t bytes,
                                               unsigned chunk_bytes, Work work) {
  const unsigned count = (threads.count + Warp::kSize - 1) / Warp::kSize * Warp::kSize;
#pragma unroll 1
  for (unsigned index = threads.index; index < count; index += threads.count)
    for_each_chunk(Warps{{index, count}}, bytes, chunk_bytes, work);
}

template <class Work>
__device__ __forceinline__ void for_each_chunk(DrawingGrid grid, std::size_t bytes,
                                               unsigned chunk_bytes, Work work) {
  constexpr unsigned kFewestTurns = 6;  // With fewer, fixed shares are faster.
  const unsigned warps = grid.count / Warp::kSize;
  const unsigned lane = grid.index % Warp::kSize;
  const bool draws = bytes >= kFewestTurns * warps * grid.part_chunks * chunk_bytes;
  const unsigned part_bytes = draws ? grid.part_chunks * chunk_bytes : chunk_bytes;

  std::size_t start = std::size_t{grid.index / Warp::kSize} * part_bytes;
#pragma unroll 1
  while (start < bytes) {
    unsigned ticket = 0;
    if (draws && lane == 0) ticket = atomicAdd(grid.tickets, 1);
    const std::size_t end = start + part_bytes;
    std::size_t at = start;
#pragma unroll 1
    do {
      work(at, lane);
      at += chunk_bytes;
    } while (at < end && at < bytes);

    if (!draws) {
      start += warps * part_bytes;
      continue;
    }
    // Each part draws one ticket, so whoever has the last can reset the counter.
    ticket = __shfl_sync(~0U, ticket, 0);
    if (std::size_t{ticket + 1} * part_bytes >= bytes && lane == 0) atomicExch(grid.tickets, 0);
    start = std::size_t{warps + ticket} * part_bytes;
  }
}

/// Calls `work(team, job)` for each job, with the warps divided evenly among the jobs.
template <class Work>
__device__ __forceinline__ void for_each_job(Warps team, unsigned jobs, Work work) {
  unsigned teams = 1;
  unsigned first = 0;
  if (jobs > 1) {
    const unsigned warps = team.count / Warp::kSize;
    teams = min(jobs, warps);
    team.count = warps / teams * Warp::kSize;
    first = team.index / team.count;
    team.index -= first * team.count;
    if (first >= teams) return;
  }
#pragma unroll 1
  for (unsigned job = first; job < jobs; job += teams) work(team, job);
}

}  // namespace symmem::device
