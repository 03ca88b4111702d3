// Dividing a run of bytes, or a list of jobs, among warps.
#pragma once

#include <cstddef>
#include <type_traits>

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

  /// Whether each warp has enough turns of `thread_bytes` for them to even out.
  [[nodiscard]] __device__ bool suits(std::size_t bytes, unsigned thread_bytes) const {
    constexpr unsigned kFewestTurns = 4;
    return bytes >= kFewestTurns * count * thread_bytes;
  }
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

template <class Work>
__device__ __forceinline__ void for_each_chunk(DrawingGrid grid, std::size_t bytes,
                                               unsigned chunk_bytes, Work work) {
  const unsigned lane = grid.index % Warp::kSize;
  const auto chunks = static_cast<unsigned>((bytes + chunk_bytes - 1) / chunk_bytes);
#pragma unroll 1
  for (unsigned chunk = grid.index / Warp::kSize; chunk < chunks;) {
    // Each chunk draws one ticket, so the last leaves the counter at 0.
    unsigned ticket = 0;
    if (lane == 0) ticket = atomicInc(grid.tickets, chunks - 1);
    work(std::size_t{chunk} * chunk_bytes, lane);
    chunk = grid.count / Warp::kSize + Warp::shuffle(ticket, 0);
  }
}

/// Calls `work(warps)`. Threads that are not whole warps also play the lanes that they lack.
template <class Team, class Work>
__device__ __forceinline__ void as_warps(Team team, Work work) {
  if constexpr (std::is_base_of_v<Warps, Team>) {
    work(team);
  } else {
    const unsigned count = (team.count + Warp::kSize - 1) / Warp::kSize * Warp::kSize;
#pragma unroll 1
    for (unsigned index = team.index; index < count; index += team.count)
      work(Warps{{index, count}});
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
