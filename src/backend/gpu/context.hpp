#pragma once

#include <cuda.h>

#include <cstddef>
#include <memory>

#include <symmem/stream.hpp>

#include "backend/device.hpp"
#include "backend/gpu/watchdog.hpp"

namespace symmem::gpu {

/// A kernel that is ready to launch.
struct Kernel {
  CUfunction function = nullptr;
  int architecture = 0;    // That its source was compiled for, such as 90.
  bool dependent = false;  // May start before the kernel ahead of it ends, and waits by itself.
};

struct Grid {
  int blocks;
  int threads;
};

/// What an engine needs of its GPU. Every member leaves the thread's current context as it was.
class Context : public backend::Device {
 public:
  /// Loads a `__global__` function in full. Loading it lazily could deadlock behind a spin.
  virtual Kernel load(const void* symbol) = 0;

  /// Launches a kernel of one parameter. Unless the stream is capturing, `retire` waits for it,
  /// and so does `retire_behind` for the group whose `internal.state` is `owner`. Returns false if
  /// it was captured.
  virtual bool launch(const Kernel& kernel, Grid grid, const void* parameter, StreamView stream,
                      const void* owner = nullptr) = 0;

  /// A non-blocking stream that holds no work of the user's.
  virtual StreamView private_stream() = 0;

  /// Zeroed host memory of up to 4 KiB. It comes from a pool, because freeing page-locked memory
  /// waits for every kernel on the device.
  virtual std::shared_ptr<void> pinned_page() = 0;

  /// Where kernels find a place in such a page.
  virtual void* device_address(void* pinned) = 0;

  [[nodiscard]] virtual Watchdog& watchdog() noexcept = 0;
};

}  // namespace symmem::gpu
