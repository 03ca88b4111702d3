#pragma once

#include <vector>

#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/shareable_handle.hpp"

namespace symmem::gpu {

/// References to the handles of the program's own virtual memory, for the length of a set-up call,
/// during which the program keeps that memory mapped.
///
/// Neither they nor a mapping of them may go to the reaper, which could end one just as the program
/// unmaps the memory.
/// Driver 580 may free an allocation twice if two threads end its last uses at once.
class BorrowedHandles {
 public:
  explicit BorrowedHandles(Gpu& gpu) : gpu_(gpu) {}
  BorrowedHandles(const BorrowedHandles&) = delete;
  BorrowedHandles& operator=(const BorrowedHandles&) = delete;

  ~BorrowedHandles() {
    for (const Handle handle : handles_) gpu_.driver().cuMemRelease.attempt(handle);
  }

  /// Needs a `Gpu::enter` scope. Only NVIDIA's driver lends handles.
  Handle borrow(const void* address);

 private:
  Gpu& gpu_;
  std::vector<Handle> handles_;
};

}  // namespace symmem::gpu
