// The threads that make a call together. All of them make it, with the same arguments.
#pragma once

#include <symmem/device/arch/isa.cuh>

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

  __device__ static void sync() { detail::isa::sync_block(); }

  /// Synchronises, and tells whether `value` holds in every thread.
  __device__ static bool all(bool value) { return detail::isa::sync_block_and(value); }
};

/// A full warp, of 32 lanes on any GPU. It inherits `ballot`, `match`, `shuffle_xor`, `shuffle_up`,
/// `shuffle_down`, and `reduce_add`, `_or`, `_min` and `_max` of unsigned words, which act as
/// CUDA's do with a full mask.
struct Warp : Threads, detail::isa::Warp {
  static constexpr unsigned kSize = arch::kWarpSize;

  __device__ Warp() : Threads{Block().index % kSize, kSize} {}

  /// The same index, in a block of one dimension.
  __device__ static unsigned lane() { return threadIdx.x % kSize; }

  __device__ static void sync() { detail::isa::sync_warp(); }
  __device__ static bool all(bool value) {
    sync();  // A vote alone orders no memory.
    return detail::isa::Warp::all(value);
  }

  /// The `value` of lane `source` modulo `width`, among each `width` neighbours.
  template <class T>
  __device__ static T shuffle(T value, int source, unsigned width = kSize) {
    return detail::isa::Warp::shuffle(value, source, width);
  }
};

/// Where a wave runs in lockstep, what its lanes do before this comes before what any does after
/// it. So it goes between a branch that sends and one that waits.
using detail::isa::reconverge;

/// Every thread of the kernel. It cannot synchronise.
struct Grid : Threads {
  __device__ Grid() : Threads(Block()) {
    index += ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * count;
    count *= gridDim.x * gridDim.y * gridDim.z;
  }
};

}  // namespace symmem::device
