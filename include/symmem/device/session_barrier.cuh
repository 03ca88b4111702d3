// The barrier of a collective that has the headers: block `b` meets block `b` of the other ranks.
#pragma once

#include <atomic>
#include <cstdint>

#include <symmem/device/abort.cuh>
#include <symmem/device/session.cuh>

namespace symmem::device {

/// The order of a barrier that says only "I have read your memory". A thread has used what it
/// loaded before it reaches the barrier, so no fence is needed.
inline constexpr std::memory_order kDoneReading = std::memory_order_relaxed;

/// A `Barrier<Block>` on the logical block's own channel, with a thread for each rank and so no
/// loop.
///
/// Construct it before the headers arrive, so that its load is in flight meanwhile. A block that
/// has touched peers' memory ends with one of its last three members, and returns the result.
class SessionBarrier {
 public:
  __device__ explicit SessionBarrier(const Session& session)
      : SessionBarrier(session.group(), session.block()) {}

  __device__ SessionBarrier(const GroupHandle& group, unsigned block)
      : group_(group),
        channel_(kMaxChannels + block),
        count_(load_flag(arrivals() + group.rank, std::memory_order_relaxed)) {}

  __device__ void arrive(std::memory_order order) {
    begin();
    if (has_peer()) tell_peer(order);
  }

  [[nodiscard]] __device__ bool wait(std::memory_order order) {
    return end(!has_peer() || wait_for_peer(order));
  }

  [[nodiscard]] __device__ bool arrive_and_wait(std::memory_order order) {
    arrive(order);
    return wait(order);
  }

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
    begin();
    bool ok = true;
    if (has_peer()) {
      const std::uint32_t aborted_rank = detail::load_aborted_rank(group_);
      fence();  // Releases the results, while that load is on its way.
      ok = detail::carry_on(group_, aborted_rank);
      if (ok) tell_peer(std::memory_order_relaxed);
      ok = ok && wait_for_peer(std::memory_order_acquire);
    }
    return end(ok);
  }

 private:
  __device__ static int peer() { return static_cast<int>(threadIdx.x); }
  [[nodiscard]] __device__ bool has_peer() const { return peer() < group_.size; }

  [[nodiscard]] __device__ const std::uint64_t* arrivals() const {
    return group_.internal.flags->arrivals[channel_];
  }

  __device__ void begin() {
    jitter(group_);
    Block::sync();
    ++count_;
  }

  [[nodiscard]] __device__ bool end(bool ok) const {
    ok = Block::all(ok);
    jitter(group_);
    return ok;
  }

  __device__ void tell_peer(std::memory_order order) const {
    detail::GroupFlags& theirs = detail::workspace(group_, peer()).flags;
    store_flag(&theirs.arrivals[channel_][group_.rank], count_, order);
  }

  [[nodiscard]] __device__ bool wait_for_peer(std::memory_order order) const {
    return detail::wait_for_ranks(group_, {arrivals(), 1, count_}, [&] {
      return has_reached(load_flag(arrivals() + peer(), order), count_) ? kNobody : peer();
    });
  }

  const GroupHandle& group_;
  unsigned channel_;
  std::uint64_t count_;
};

}  // namespace symmem::device
