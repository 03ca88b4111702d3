#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/shareable_handle.hpp"

namespace symmem::gpu {

/// What memory is for. Memory for flags bypasses the caches on a GPU that needs it to.
enum class Contents { data, flags };

/// Whether memory for flags can be virtual memory. If not, it is shared by legacy IPC.
bool virtual_memory_holds_flags(const Driver& driver);

/// What every size and address must be a multiple of, in virtual memory management (VMM).
std::size_t memory_granularity(Gpu& gpu);

/// The only owner of driver memory, handles and mappings. Each member function acquires one, and
/// needs a `Gpu::enter` scope. The destructor hands them to the reaper in reverse order. So it
/// never waits, and a set-up that throws halfway leaks nothing. Each vendor's memory.cpp defines
/// the members for virtual memory.
class DriverResources {
 public:
  explicit DriverResources(Gpu& gpu) : gpu_(gpu), driver_(gpu.driver()) {}
  DriverResources(const DriverResources&) = delete;
  DriverResources& operator=(const DriverResources&) = delete;
  ~DriverResources() { release(); }

  void release() noexcept;

  /// Keeps `owner` alive until these resources have been handed to the reaper.
  void keep(std::shared_ptr<void> owner) { kept_.push_back(std::move(owner)); }

  CUdeviceptr allocate_device(std::size_t bytes);
  CUdeviceptr allocate_managed(std::size_t bytes);
  void* allocate_pinned(std::size_t bytes);

  /// `owner` lives until the driver has let go of the addresses, which it would mistake for later
  /// memory there.
  void register_host(void* data, std::size_t bytes, std::shared_ptr<void> owner = {});

  /// Device memory for legacy IPC, which shares none of its pages with other allocations.
  CUdeviceptr allocate_for_ipc(std::size_t bytes, Contents contents = Contents::data);
  CUdeviceptr open_ipc(const CUipcMemHandle& handle, std::size_t bytes);

  /// Memory that can be exported as a file descriptor and, if `fabric`, as a fabric handle.
  Handle create_memory(std::size_t bytes, bool fabric, Contents contents = Contents::data);

  /// A descriptor must stay open until the result has been mapped.
  Handle import_handle(const ShareableHandle& shareable);
  CUdeviceptr reserve(std::size_t bytes, std::size_t alignment);

  /// Maps all of `handle`, for this GPU to read and write.
  void map(CUdeviceptr address, std::size_t bytes, Handle handle);
  CUdeviceptr reserve_and_map(std::size_t bytes, std::size_t alignment, Handle handle);

  // NVIDIA's alone.
  Handle create_multicast(int ranks, std::size_t bytes, Path path);
  void bind(Handle multicast, std::size_t offset, Handle memory, std::size_t bytes);

 private:
  /// Runs the reaper's pending releases if the call may then succeed, and says whether it did.
  bool reclaim_after(const Outcome& outcome);

  template <class Call, class... Arguments>
  void acquire(const Call& call, Arguments... arguments) {
    Outcome outcome = call.attempt(arguments...);
    if (reclaim_after(outcome)) outcome = call.attempt(arguments...);
    outcome.check();
  }

  /// Memory for `cuMemFree`.
  CUdeviceptr acquire_plain(std::size_t bytes, Contents contents);

  template <class Call, class... Arguments>
  void undo_with(const Call& call, Arguments... arguments) {
    const auto undo = [&call, arguments...] { return call.attempt(arguments...); };
    releases_.push_back({gpu_.context(), 0, undo, kEveryReleaseStalls});
  }

  /// For a release that stalls the GPU, and frees `bytes`.
  template <class Call, class... Arguments>
  void undo_when_idle(std::size_t bytes, const Call& call, Arguments... arguments) {
    const auto undo = [&call, arguments...] { return call.attempt(arguments...); };
    releases_.push_back({gpu_.context(), bytes, undo, true});
    gpu_.process().reaper().trim();
  }

  Gpu& gpu_;
  const Driver& driver_;
  std::vector<Release> releases_;
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace symmem::gpu
