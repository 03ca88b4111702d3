// Calls as ranges in PyTorch's profiler. Without a profiler they cost one look at its callbacks.
#pragma once

#include <memory>
#include <optional>

#include <ATen/ThreadLocalState.h>
#include <ATen/record_function.h>

#include "c10d/operation.hpp"

namespace symmem::pytorch::distributed {

/// The profiler of the thread that makes a call, for the thread that carries it out.
using Profiler = std::shared_ptr<const at::ThreadLocalState>;

/// Null if nothing profiles this thread.
Profiler current_profiler();

/// A range on the calling thread. The kernels that are launched within it are attributed to it.
class ProfilerRange {
 public:
  /// There is no range if `title` is null.
  ProfilerRange(const char* title, const Tensors& tensors);
  /// For another thread's profiler, which may stop at any time.
  ProfilerRange(Profiler profiler, const char* title, const Tensors& tensors);
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange();

 private:
  void begin(const char* title, const Tensors& tensors);

  Profiler profiler_;
  std::optional<at::RecordFunction> range_;
};

/// `symmem:all_reduce`, as gloo and NCCL name their ranges.
const char* title_of(c10d::OpType type);

}  // namespace symmem::pytorch::distributed
