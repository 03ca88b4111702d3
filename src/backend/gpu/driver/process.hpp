#pragma once

#include <memory>
#include <vector>

#include "backend/gpu/driver/driver.hpp"
#include "backend/gpu/driver/reaper.hpp"
#include "base/weak_cache.hpp"
#include "os/machine.hpp"

namespace symmem::gpu {

class Gpu;

/// A process's GPU state: the driver table, the GPUs and the reaper. There is one instance, which
/// is never destroyed. Only tests make more.
class Process {
 public:
  explicit Process(Driver::Lookup lookup);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Only the first call that succeeds uses `lookup`. Throws the reason if there is no driver.
  static Process& current(Driver::Lookup lookup = find_in_installed_driver);

  /// Tells processes apart, across containers and machines too.
  [[nodiscard]] const os::Token& id() const noexcept { return id_; }
  [[nodiscard]] const Driver& driver() const noexcept { return driver_; }
  [[nodiscard]] Reaper& reaper() noexcept { return reaper_; }

  [[nodiscard]] int gpu_count() const noexcept { return static_cast<int>(gpus_.size()); }
  [[nodiscard]] Gpu& gpu(int ordinal) const;

  /// Null if this process cannot see that GPU.
  [[nodiscard]] Gpu* find_gpu(const CUuuid& uuid) const noexcept;

  /// The owners of the device memory that symmem allocated, by base address, so that a window onto
  /// such memory can keep it alive.
  [[nodiscard]] WeakCache<CUdeviceptr, void>& allocations() noexcept { return allocations_; }

 private:
  Driver driver_;
  os::Token id_ = os::random_token();
  Reaper reaper_{driver_};
  WeakCache<CUdeviceptr, void> allocations_;
  std::vector<std::unique_ptr<Gpu>> gpus_;
};

}  // namespace symmem::gpu
