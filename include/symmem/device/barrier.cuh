#pragma once

#include <atomic>
#include <cstdint>

#include <symmem/device/flag.cuh>
#include <symmem/device/jitter.cuh>
#include <symmem/device/scope.cuh>
#include <symmem/device/wait.cuh>

namespace symmem::device {

/// A barrier among one scope on each rank. A channel serves one scope a rank at a time, so give
/// each block its own; `Group::barrier` with a channel is the same barrier. Blocks that wait for
/// each other must all be resident.
///
/// Each rank stores its count of arrivals to every peer, and polls only its own memory. The count
/// lives there between kernels, so graphs replay.
template <class Scope>
class Barrier {
 public:
  /// A channel out of range fails the group.
  __device__ Barrier(Scope scope, const GroupHandle& group, int channel)
      : scope_(scope),
        group_(group),
        channel_(channel),
        valid_(detail::check_range(group, group.rank, channel)),
        count_(valid_ ? load_flag(arrivals() + group.rank, std::memory_order_relaxed) : 0) {}

  /// With release order, publishes all that the scope's threads have written.
  __device__ void arrive(std::memory_order order) {
    jitter(group_);
    scope_.sync();
    ++count_;
    if (!valid_) return;
#pragma unroll 1
    for (int peer = scope_.index; peer < group_.size; peer += scope_.count) {
      store_flag(&group_.internal.peers[peer]->arrivals[channel_][group_.rank], count_, order);
    }
  }

  /// Waits for every rank to match the last `arrive`. Acquire order pairs with their release.
  [[nodiscard]] __device__ bool wait(std::memory_order order) {
    bool arrived = valid_;
#pragma unroll 1
    for (int peer = scope_.index; arrived && peer < group_.size; peer += scope_.count) {
      arrived = detail::wait_for_ranks(group_, {arrivals(), 1, count_}, [&] {
        return has_reached(load_flag(arrivals() + peer, order), count_) ? detail::kNobody : peer;
      });
    }
    arrived = scope_.all(arrived);
    jitter(group_);
    return arrived;
  }

  [[nodiscard]] __device__ bool arrive_and_wait(std::memory_order order) {
    arrive(order);
    return wait(order);
  }

 private:
  [[nodiscard]] __device__ const std::uint64_t* arrivals() const {
    return group_.internal.flags->arrivals[channel_];
  }

  Scope scope_;
  const GroupHandle& group_;
  int channel_;
  bool valid_;
  std::uint64_t count_;
};

}  // namespace symmem::device
