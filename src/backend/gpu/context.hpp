#pragma once

#include <cstddef>
#include <memory>

#include <symmem/stream.hpp>

#include "backend/device.hpp"
#include "backend/gpu/watchdog.hpp"

namespace symmem::gpu {

/// A kernel that is ready to launch.
struct Kernel {
  void* function = nullptr;         // The driver's handle.
  int architecture = 0;             // That its source was compiled for, such as 90; 0 on AMD.
  int max_threads = 0;              // The largest block that its registers and launch bounds allow.
  int max_shared_bytes = 0;         // The most dynamic shared memory that a block may have.
  std::size_t parameter_bytes = 0;  // Of its one parameter; 0 if the driver cannot tell.
  bool dependent = false;           // Uses programmatic dependent launch (PDL).
  bool remote = false;              // Runs in the remote memory synchronisation domain.
};

struct Grid {
  int blocks;
  int threads;
  int shared_bytes = 0;  // Dynamic shared memory, for each block.
};

/// What an engine needs of its GPU. Every member leaves the thread's current context as it was.
class Context : public backend::Device {
 public:
  /// Loads one of the library's `__global__` functions in full. Lazy loading, at the first launch,
  /// waits for the device, and so could deadlock with a kernel that spins.
  virtual Kernel load(const void* symbol) = 0;

  /// The same for a kernel of the user's, whose symbol only the user's own CUDA runtime knows.
  /// `handle` is what `cudaGetKernel` gives there. The kernel may then use all the shared memory
  /// that a block can have. Throws `invalid_argument` unless it takes exactly one parameter.
  ///
  /// Nothing is cached, since the user may unload the kernel's library and the driver may reuse the
  /// handle. Loading a kernel again takes a dozen driver calls, none of which waits for the device.
  virtual Kernel load_user_kernel(void* handle) = 0;

  /// Launches a kernel of one parameter, in a grid that is within the kernel's limits. Returns
  /// false if a graph captured it. Otherwise `retire` waits for the kernel, and so does
  /// `retire_behind` for the group whose `internal.state` is `owner`.
  virtual bool launch(const Kernel& kernel, Grid grid, const void* parameter, StreamView stream,
                      const void* owner = nullptr) = 0;

  /// A non-blocking stream that holds no work of the user's.
  virtual StreamView private_stream() = 0;

  /// Zeroed host memory of up to 4 KiB. It comes from a pool, because freeing page-locked memory
  /// waits for every kernel on the device.
  virtual std::shared_ptr<void> pinned_page() = 0;

  /// The address at which kernels reach `pinned`, which lies in such a page.
  virtual void* device_address(void* pinned) = 0;

  /// Collective, on one machine. Zeroed, page-locked host memory for each rank, side by side, which
  /// the kernels of all ranks reach.
  virtual backend::Window share_host_memory(bootstrap::Team& team, std::size_t bytes) = 0;

  [[nodiscard]] virtual Watchdog& watchdog() noexcept = 0;
};

}  // namespace symmem::gpu
