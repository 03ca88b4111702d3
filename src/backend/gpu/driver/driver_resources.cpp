#include "backend/gpu/driver/driver_resources.hpp"

#include <chrono>

#include <symmem/arithmetic.hpp>

namespace symmem::gpu {

bool DriverResources::reclaim_after(const Outcome& outcome) {
  const CUresult result = outcome.result;
  const bool may_help = result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_ALREADY_MAPPED ||
                        result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  if (may_help) gpu_.process().reaper().flush(std::chrono::seconds(2));
  return may_help;
}

void DriverResources::release() noexcept {
  for (; !releases_.empty(); releases_.pop_back()) {
    gpu_.process().reaper().dispose(std::move(releases_.back()));
  }
  kept_.clear();
}

CUdeviceptr DriverResources::allocate_device(std::size_t bytes) {
  const bool frees_in_a_stream =
      !kEveryReleaseStalls && gpu_.probe(Feature::stream_ordered_memory).available;
  CUdeviceptr address = 0;
  acquire(driver_.cuMemAlloc, &address, bytes);
  if (!frees_in_a_stream) {
    undo_when_idle(bytes, driver_.cuMemFree, address);
    return address;
  }
  // Unlike `cuMemFree`, this waits for no other stream.
  const auto free = [&driver = driver_, address, stream = gpu_.private_stream().native()] {
    const Outcome queued = driver.cuMemFreeAsync.attempt(address, stream);
    return queued ? driver.cuStreamSynchronize.attempt(stream) : queued;
  };
  releases_.push_back({gpu_.context(), 0, free, false});
  return address;
}

CUdeviceptr DriverResources::allocate_managed(std::size_t bytes) {
  CUdeviceptr address = 0;
  acquire(driver_.cuMemAllocManaged, &address, bytes, CU_MEM_ATTACH_GLOBAL);
  undo_when_idle(bytes, driver_.cuMemFree, address);
  return address;
}

void* DriverResources::allocate_pinned(std::size_t bytes) {
  void* address = nullptr;
  acquire(driver_.cuMemHostAlloc, &address, bytes,
          CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  undo_when_idle(bytes, driver_.cuMemFreeHost, address);
  return address;
}

void DriverResources::register_host(void* data, std::size_t bytes, std::shared_ptr<void> owner) {
  acquire(driver_.cuMemHostRegister, data, bytes,
          CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  const auto unregister = [&call = driver_.cuMemHostUnregister, data, owner = std::move(owner)] {
    return call.attempt(data);
  };
  releases_.push_back({gpu_.context(), bytes, unregister, true});
  gpu_.process().reaper().trim();
}

CUdeviceptr DriverResources::allocate_for_ipc(std::size_t bytes, Contents contents) {
  // The driver packs smaller allocations together into 2 MiB, and IPC shares all of that range.
  bytes = round_up(bytes, 2 * kMiB);
  const CUdeviceptr address = acquire_plain(bytes, contents);
  undo_when_idle(bytes, driver_.cuMemFree, address);
  return address;
}

CUdeviceptr DriverResources::open_ipc(const CUipcMemHandle& handle, std::size_t bytes) {
  CUdeviceptr address = 0;
  acquire(driver_.cuIpcOpenMemHandle, &address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  undo_when_idle(bytes, driver_.cuIpcCloseMemHandle, address);
  return address;
}

CUdeviceptr DriverResources::reserve(std::size_t bytes, std::size_t alignment) {
  CUdeviceptr address = 0;
  acquire(driver_.cuMemAddressReserve, &address, bytes, alignment, 0, 0);
  undo_with(driver_.cuMemAddressFree, address, bytes);
  return address;
}

CUdeviceptr DriverResources::reserve_and_map(std::size_t bytes, std::size_t alignment,
                                             Handle handle) {
  const CUdeviceptr address = reserve(bytes, alignment);
  map(address, bytes, handle);
  return address;
}

}  // namespace symmem::gpu
