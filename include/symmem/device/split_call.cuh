// A call that several kernels of one block make up, with other work of the stream between them.
// The first opens a `Session` and leaves it open, and the last ends it.
#pragma once

#include <symmem/device/session.cuh>

namespace symmem::device {

/// For all threads of the first kernel: the call's statistics run from here.
__device__ inline void begin_split_call(const GroupHandle& group) {
  if (threadIdx.x == 0) {
    group.internal.state->recording.call_began = detail::isa::global_nanoseconds();
  }
}

/// For all threads of the last kernel, if the call has succeeded.
__device__ inline void end_split_call(const GroupHandle& group) {
  if (threadIdx.x == 0) {
    detail::OpenCall call = detail::begin_call(group);
    call.began = group.internal.state->recording.call_began;
    detail::count_call(group, call, detail::running_collective(group));
  }
  Session::close_elsewhere(group);
}

}  // namespace symmem::device
