// The threads that make a call together. All of them make it, with the same arguments.
#pragma once

#include <symmem/device/arch/parameters.hpp>

namespace symmem::device {

/// Any set of threads, numbered from 0. It can share work; the scopes below can also synchronise.
struct Threads {
  unsigned index;
  unsigned count;
};

struct Thread : Threads {
  __device__ Thread() : Threads{0, 1} {}

  __device__ static void sync() {}
  __device__ static bool all(bool value) { return value; }
};

struct Block : Threads {
  __device__ Block()
      : Threads{(threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x,
                blockDim.x * blockDim.y * blockDim.z} {}

  __device__ static void sync() { __syncthreads(); }

  /// Synchronises, and tells whether `value` holds in every thread.
  __device__ static bool all(bool value) { return __syncthreads_and(value ? 1 : 0) != 0; }
};

/// A full warp.
struct Warp : Threads {
  static constexpr unsigned kSize = arch::kWarpSize;

  __device__ Warp() : Threads{Block().index % kSize, kSize} {}

  /// The same index, in a block of one dimension.
  __device__ static unsigned lane() { return threadIdx.x % kSize; }

  __device__ static void sync() { __syncwarp(); }
  __device__ static bool all(bool value) {
    __syncwarp();  // A vote alone orders no memory.
    return __all_sync(~0U, value ? 1 : 0) != 0;
  }
};

/// Every thread of the kernel. It cannot synchronise.
struct Grid : Threads {
  __device__ Grid() : Threads(Block()) {
    index += ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * count;
    count *= gridDim.x * gridDim.y * gridDim.z;
  }
};

}  // namespace symmem::device
