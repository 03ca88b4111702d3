#include "backend/gpu/driver/driver_resources.hpp"

#include <chrono>

#include <symmem/arithmetic.hpp>
#include "base/fail.hpp"

namespace symmem::gpu {
namespace {

CUmemLocation location_of(const Gpu& gpu) {
  CUmemLocation location{};
  location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  location.id = gpu.ordinal();
  return location;
}

CUmemAllocationProp memory_properties(Gpu& gpu, bool fabric) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = location_of(gpu);
  properties.requestedHandleTypes = static_cast<CUmemAllocationHandleType>(
      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR | (fabric ? CU_MEM_HANDLE_TYPE_FABRIC : 0));
  // RDMA capability costs nothing until a network card maps the memory, and cannot be added later.
  properties.allocFlags.gpuDirectRDMACapable = gpu.probe(Feature::rdma) ? 1 : 0;
  return properties;
}

/// Whether a call that failed with `result` may succeed once the reaper's pending releases have
/// run.
bool may_be_reclaimed(CUresult result) {
  return result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_ALREADY_MAPPED ||
         result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
}

}  // namespace

std::size_t memory_granularity(Gpu& gpu) {
  const CUmemAllocationProp properties = memory_properties(gpu, /*fabric=*/false);
  std::size_t granularity = 0;
  gpu.driver().cuMemGetAllocationGranularity(&granularity, &properties,
                                             CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  return granularity;
}

template <class Call, class... Arguments>
void DriverResources::acquire(const Call& call, Arguments... arguments) {
  Outcome outcome = call.attempt(arguments...);
  if (may_be_reclaimed(outcome.result)) {
    gpu_.process().reaper().flush(std::chrono::seconds(2));
    outcome = call.attempt(arguments...);
  }
  outcome.check();
}

template <class Call, class... Arguments>
void DriverResources::undo_with(const Call& call, Arguments... arguments) {
  releases_.push_back(
      {gpu_.context(), 0, [&call, arguments...] { return call.attempt(arguments...); }, false});
}

template <class Call, class Address>
void DriverResources::undo_when_idle(std::size_t bytes, const Call& call, Address address) {
  releases_.push_back(
      {gpu_.context(), bytes, [&call, address] { return call.attempt(address); }, true});
  gpu_.process().reaper().trim();
}

void DriverResources::release() noexcept {
  for (; !releases_.empty(); releases_.pop_back()) {
    gpu_.process().reaper().dispose(std::move(releases_.back()));
  }
  kept_.clear();
}

CUdeviceptr DriverResources::allocate_device(std::size_t bytes) {
  const bool frees_in_a_stream = gpu_.probe(Feature::stream_ordered_memory).available;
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

CUdeviceptr DriverResources::allocate_for_ipc(std::size_t bytes) {
  // The driver packs smaller allocations together into 2 MiB, and IPC shares all of that range.
  bytes = round_up(bytes, 2 * kMiB);
  CUdeviceptr address = 0;
  acquire(driver_.cuMemAlloc, &address, bytes);
  undo_when_idle(bytes, driver_.cuMemFree, address);
  return address;
}

CUdeviceptr DriverResources::open_ipc(const CUipcMemHandle& handle, std::size_t bytes) {
  CUdeviceptr address = 0;
  acquire(driver_.cuIpcOpenMemHandle, &address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  undo_when_idle(bytes, driver_.cuIpcCloseMemHandle, address);
  return address;
}

Handle DriverResources::create_memory(std::size_t bytes, bool fabric) {
  const CUmemAllocationProp properties = memory_properties(gpu_, fabric);
  Handle handle = 0;
  acquire(driver_.cuMemCreate, &handle, bytes, &properties, 0);
  undo_with(driver_.cuMemRelease, handle);
  return handle;
}

Handle DriverResources::import_handle(const ShareableHandle& shareable) {
  // A fabric handle is passed by address, but a descriptor by value.
  CUmemFabricHandle fabric = shareable.fabric;
  void* os_handle = &fabric;
  if (shareable.path == Path::descriptor) {
    if (!shareable.descriptor) fail(ErrorCode::system, "a peer's descriptor did not arrive");
    os_handle = byte_pointer(shareable.descriptor->get());
  }
  Handle handle = 0;
  acquire(driver_.cuMemImportFromShareableHandle, &handle, os_handle, handle_type(shareable.path));
  undo_with(driver_.cuMemRelease, handle);
  return handle;
}

CUdeviceptr DriverResources::reserve(std::size_t bytes, std::size_t alignment) {
  CUdeviceptr address = 0;
  acquire(driver_.cuMemAddressReserve, &address, bytes, alignment, 0, 0);
  undo_with(driver_.cuMemAddressFree, address, bytes);
  return address;
}

void DriverResources::map(CUdeviceptr address, std::size_t bytes, Handle handle) {
  acquire(driver_.cuMemMap, address, bytes, 0, handle, 0);
  undo_with(driver_.cuMemUnmap, address, bytes);
  const CUmemAccessDesc access{location_of(gpu_), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  acquire(driver_.cuMemSetAccess, address, bytes, &access, 1);
}

CUdeviceptr DriverResources::reserve_and_map(std::size_t bytes, std::size_t alignment,
                                             Handle handle) {
  const CUdeviceptr address = reserve(bytes, alignment);
  map(address, bytes, handle);
  return address;
}

Handle DriverResources::create_multicast(const CUmulticastObjectProp& properties) {
  Handle handle = 0;
  acquire(driver_.cuMulticastCreate, &handle, &properties);
  undo_with(driver_.cuMemRelease, handle);
  return handle;
}

void DriverResources::bind(Handle multicast, std::size_t offset, Handle memory, std::size_t bytes) {
  acquire(driver_.cuMulticastBindMem, multicast, offset, memory, 0, bytes, 0);
  undo_with(driver_.cuMulticastUnbind, multicast, gpu_.device(), offset, bytes);
}

}  // namespace symmem::gpu
