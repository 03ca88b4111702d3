// The warps of a block that run rounds together: all of them, or half. With a half for the sends
// and one for the receives, either copies while the other polls or waits for its fence.
#pragma once

#include <symmem/device/arch/isa.cuh>
#include <symmem/device/scope.cuh>

namespace symmem::gpu::messages {

class Team {
 public:
  __device__ explicit Team(bool halves)
      : threads_(halves && arch::kHasNamedBarriers ? blockDim.x / 2 : blockDim.x) {}

  [[nodiscard]] __device__ bool is_whole() const { return threads_ == blockDim.x; }
  [[nodiscard]] __device__ bool is_second() const { return threadIdx.x >= threads_; }
  [[nodiscard]] __device__ bool is_first_thread() const { return thread() == 0; }
  [[nodiscard]] __device__ unsigned warp() const { return thread() / device::Warp::kSize; }
  [[nodiscard]] __device__ unsigned warps() const { return threads_ / device::Warp::kSize; }

  /// Synchronises the team, and tells whether `value` holds in any of its threads.
  [[nodiscard]] __device__ bool any(bool value) const {
    using detail::isa::barrier_or;  // Barrier 0 is the whole block's.
    return arch::kHasNamedBarriers && is_second() ? barrier_or<2>(value, threads_)
                                                  : barrier_or<1>(value, threads_);
  }

 private:
  [[nodiscard]] __device__ unsigned thread() const {
    return is_second() ? threadIdx.x - threads_ : threadIdx.x;
  }

  unsigned threads_;
};

}  // namespace symmem::gpu::messages
