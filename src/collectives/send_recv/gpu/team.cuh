// The warps of a block that run rounds together: all of them, or half. With a half for the sends
// and one for the receives, either copies while the other polls or waits for its fence.
#pragma once

#include <symmem/device/scope.cuh>

namespace symmem::gpu::messages {

class Team {
 public:
  __device__ explicit Team(bool halves) : threads_(halves ? blockDim.x / 2 : blockDim.x) {}

  [[nodiscard]] __device__ bool is_whole() const { return threads_ == blockDim.x; }
  [[nodiscard]] __device__ bool is_second() const { return threadIdx.x >= threads_; }
  [[nodiscard]] __device__ bool is_first_thread() const { return thread() == 0; }
  [[nodiscard]] __device__ unsigned warp() const { return thread() / device::Warp::kSize; }
  [[nodiscard]] __device__ unsigned warps() const { return threads_ / device::Warp::kSize; }

  /// Synchronises the team, and tells whether `value` holds in any of its threads.
  [[nodiscard]] __device__ bool any(bool value) const {
    return is_second() ? any_at<2>(value) : any_at<1>(value);
  }

 private:
  [[nodiscard]] __device__ unsigned thread() const {
    return is_second() ? threadIdx.x - threads_ : threadIdx.x;
  }

  /// Barrier 0 is the whole block's. No intrinsic votes at another.
  template <int kBarrier>
  [[nodiscard]] __device__ bool any_at(bool value) const {
    unsigned result = 0;
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.or.pred p, %2, %3, p;"
        " selp.u32 %0, 1, 0, p; }"
        : "=r"(result)
        : "r"(value ? 1U : 0U), "n"(kBarrier), "r"(threads_)
        : "memory");
    return result != 0;
  }

  unsigned threads_;
};

}  // namespace symmem::gpu::messages
