// What the bulk protocols share. Every block waits for all the headers, which serves as the entry
// barrier. From then on block `b` synchronises only with block `b` of the other ranks.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/barrier.cuh>
#include <symmem/device/copy.cuh>

#include <symmem/device/session.cuh>

#include "backend/engine.hpp"
#include "plan/partition.hpp"

namespace symmem::gpu {

/// The 16-byte loads that each thread keeps in flight.
inline constexpr int kLoads = 16;

using BlockBarrier = device::Barrier<device::Block>;

__device__ inline BlockBarrier block_barrier(const GroupHandle& group, unsigned block) {
  return {device::Block(), group, detail::ReservedChannel{static_cast<int>(block)}};
}

/// The order of a barrier that says only "I have read your memory". A thread has used what it
/// loaded before it reaches the barrier, so no fence is needed.
inline constexpr std::memory_order kDoneReading = std::memory_order_relaxed;

/// Ends a block that last read peers' operands, which they get back when the call ends.
[[nodiscard]] __device__ inline bool release_operands(const GroupHandle& group,
                                                      BlockBarrier& barrier) {
  barrier.arrive(kDoneReading);
  const bool in_time = Session::read_in_time(group);
  return barrier.wait(kDoneReading) && in_time;
}

/// Ends a block that has stored to peers what it made of their operands. If one had given up, the
/// block does not arrive, so that no rank takes those results for good.
[[nodiscard]] __device__ inline bool publish_results(const GroupHandle& group,
                                                     BlockBarrier& barrier) {
  device::Block::sync();
  bool in_time = true;
  if (static_cast<int>(threadIdx.x) < group.size) {  // The threads that arrive.
    const std::uint32_t aborted_rank = Session::load_aborted_rank(group);
    detail::ptx::fence_acq_rel();  // Releases the results, while that load is on its way.
    in_time = Session::carry_on(group, aborted_rank);
  }
  if (!device::Block::all(in_time)) return false;
  barrier.arrive(std::memory_order_relaxed);
  return barrier.wait(std::memory_order_acquire);
}

/// Ends a block that last read peers' staging. That outlives a rank that leaves, unless it is
/// `cudaMalloc` memory, so only then must the peer wait.
[[nodiscard]] __device__ inline bool release_staging(const GroupHandle& group,
                                                     BlockBarrier& barrier) {
  if (group.internal.peers.stride == 0) return release_operands(group, barrier);
  device::Block::sync();
  return Session::read_in_time(group);
}

/// This rank's view of where a peer keeps an operand.
class PeerOperand {
 public:
  /// Starts to load the peer's address, ahead of its header.
  __device__ PeerOperand(const Session& call, const Operand& mine)
      : buffer_(mine.buffer),
        copy_(call.has_peer() && mine.buffer != 0 ? mine.copies[Session::peer()] : nullptr) {}

  /// Whether the peer named this rank's buffer.
  [[nodiscard]] __device__ bool is(Word their_buffer) const {
    return buffer_ != 0 && their_buffer == buffer_;
  }

  /// Whether every rank did. Synchronises the block.
  [[nodiscard]] __device__ bool is_shared(const Session& call, Word their_buffer) const {
    return device::Block::all(!call.has_peer() || is(their_buffer));
  }

  [[nodiscard]] __device__ std::byte* at(Word their_offset) const { return copy_ + their_offset; }

 private:
  std::uint64_t buffer_;
  std::byte* copy_;
};

/// Lets the compiler use global loads and stores for an address that it cannot trace.
template <class T>
__device__ T* global(T* address) {
  return static_cast<T*>(__cvta_global_to_generic(detail::ptx::global_address(address)));
}

/// Addresses in shared memory, all moved by one offset.
template <class T>
struct Shifted {
  std::byte* const* addresses;
  std::size_t offset = 0;

  __device__ T* operator[](int index) const {
    return global(detail::as<T>(addresses[index] + offset));
  }
};

/// Calls `work(team, job)` for each job, with the warps of `threads` divided evenly among the jobs.
template <class Work>
__device__ __forceinline__ void share(device::Threads threads, unsigned jobs, Work work) {
  unsigned teams = 1;
  unsigned team = 0;
  if (jobs > 1) {
    const unsigned warps = threads.count / device::Warp::kSize;
    teams = min(jobs, warps);
    threads.count = warps / teams * device::Warp::kSize;
    team = threads.index / threads.count;
    threads.index -= team * threads.count;
    if (team >= teams) return;
  }
#pragma unroll 1
  for (unsigned job = team; job < jobs; job += teams) {
    work(threads, job);
  }
}

/// Blocks work through an operand in rounds, a tile each. Each block has two sets of `slots` tiles
/// of staging, which rounds use in turn, so one barrier a round is enough.
class Tiling {
 public:
  /// Tiles for `bytes`, large enough that a barrier a round costs little.
  SYMMEM_HOST_DEVICE Tiling(std::size_t bytes, unsigned blocks, unsigned slots) : slots_(slots) {
    constexpr unsigned kLine = 128;
    constexpr unsigned kSetBytes = 256 * kKiB;
    const auto set = smaller<unsigned>(kSetBytes, kStagingBytes / 2 / blocks);
    const unsigned widest = set / slots / kLine * kLine;
    if (bytes <= std::size_t{widest} * blocks) {
      tile_ = (static_cast<unsigned>(bytes) + blocks * kLine - 1) / (blocks * kLine) * kLine;
    } else {
      tile_ = widest;
      rounds_ = static_cast<unsigned>(divide_up(bytes, std::size_t{widest} * blocks));
    }
  }

  /// A copy for the logical block that is to use it.
  [[nodiscard]] __device__ Tiling of(unsigned block) const {
    Tiling tiling = *this;
    tiling.block_ = block;
    return tiling;
  }

  [[nodiscard]] __device__ unsigned rounds() const { return rounds_; }

  /// This block's part of `bytes` in a round.
  [[nodiscard]] __device__ Range tile(std::size_t bytes, unsigned round) const {
    return Range{0, bytes}.part((std::size_t{round} * gridDim.x + block_) * tile_, tile_);
  }

  /// An offset into any rank's staging.
  [[nodiscard]] __device__ unsigned staging(unsigned round, unsigned slot) const {
    return ((block_ * 2 + round % 2) * slots_ + slot) * tile_;
  }

  /// From a set's start to one of its slots.
  [[nodiscard]] __device__ unsigned slot(unsigned index) const { return index * tile_; }

 private:
  unsigned slots_;
  unsigned tile_ = 0;
  unsigned rounds_ = 1;
  unsigned block_ = 0;
};

}  // namespace symmem::gpu
