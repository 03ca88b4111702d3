// The barrier of a collective that has the headers: block `b` meets block `b` of the other ranks.
#pragma once

#include <atomic>
#include <cstdint>

#include <symmem/device/abort.cuh>
#include <symmem/device/barrier.cuh>
#include <symmem/device/session.cuh>

namespace symmem::device {

/// The order of a barrier that says only "I have read your memory". A thread has used what it
/// loaded before it reaches the barrier, so no fence is needed.
inline constexpr std::memory_order kDoneReading = std::memory_order_relaxed;

/// Construct it before the headers arrive, so that its load is in flight meanwhile. A block that
/// has touched peers' memory ends with one of its last three members, and returns the result.
class SessionBarrier : public Barrier<Block> {
 public:
  __device__ explicit SessionBarrier(const Session& session)
      : SessionBarrier(session.group(), session.block()) {}

  __device__ SessionBarrier(const GroupHandle& group, unsigned block)
      : Barrier(Block(), group, detail::ReservedChannel{static_cast<int>(block)}), group_(group) {}

  /// Staging outlives a rank that leaves, unless it is `cudaMalloc` memory.
  [[nodiscard]] __device__ bool must_hold_staging() const {
    return group_.internal.peers.stride == 0;
  }

  /// Ends a block that last read peers' operands, which they get back when the call ends.
  [[nodiscard]] __device__ bool release_operands() {
    arrive(kDoneReading);
    const bool in_time = read_in_time(group_);
    return wait(kDoneReading) && in_time;
  }

  /// Ends a block that last read peers' staging.
  [[nodiscard]] __device__ bool release_staging() {
    if (must_hold_staging()) return release_operands();
    Block::sync();
    return read_in_time(group_);
  }

  /// Ends a block that has stored to peers what it made of their operands. If one had given up, the
  /// block does not arrive, so that no rank takes those results for good.
  [[nodiscard]] __device__ bool publish_results() {
    Block::sync();
    bool in_time = true;
    if (static_cast<int>(threadIdx.x) < group_.size) {  // The threads that arrive.
      const std::uint32_t aborted_rank = detail::load_aborted_rank(group_);
      fence();  // Releases the results, while that load is on its way.
      in_time = detail::carry_on(group_, aborted_rank);
    }
    if (!Block::all(in_time)) return false;
    arrive(std::memory_order_relaxed);
    return wait(std::memory_order_acquire);
  }

 private:
  const GroupHandle& group_;
};

}  // namespace symmem::device
