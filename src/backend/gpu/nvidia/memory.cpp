// Memory on CUDA's virtual memory management, and the handles that carry it to other ranks.

#include "backend/gpu/driver/driver_resources.hpp"
#include "backend/gpu/driver/shared_allocation.hpp"
#include "backend/gpu/nvidia/handle_type.hpp"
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

Path choose_path(Gpu& gpu, Handle handle, const SharingMode& mode) {
  CUmemAllocationProp properties{};
  gpu.driver().cuMemGetAllocationPropertiesFromHandle(&properties, handle);
  if (properties.location.type != CU_MEM_LOCATION_TYPE_DEVICE) refuse_to_share("it is host memory");
  require_memory_on(gpu, properties.location.id);

  const auto allows = [&](Path path) {
    return (properties.requestedHandleTypes & handle_type(path)) != 0;
  };
  if (mode.path == Path::fabric && allows(Path::fabric)) return Path::fabric;
  if (mode.spans_machines) refuse_to_share("it was created without CU_MEM_HANDLE_TYPE_FABRIC");
  if (!allows(Path::descriptor)) {
    refuse_to_share("it was created without CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR");
  }
  return Path::descriptor;
}

}  // namespace

bool virtual_memory_holds_flags(const Driver& /*driver*/) { return true; }

std::size_t memory_granularity(Gpu& gpu) {
  const CUmemAllocationProp properties = memory_properties(gpu, /*fabric=*/false);
  std::size_t granularity = 0;
  gpu.driver().cuMemGetAllocationGranularity(&granularity, &properties,
                                             CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  return granularity;
}

CUdeviceptr DriverResources::acquire_plain(std::size_t bytes, Contents /*contents*/) {
  CUdeviceptr address = 0;
  acquire(driver_.cuMemAlloc, &address, bytes);
  return address;
}

Handle DriverResources::create_memory(std::size_t bytes, bool fabric, Contents /*contents*/) {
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

void DriverResources::map(CUdeviceptr address, std::size_t bytes, Handle handle) {
  acquire(driver_.cuMemMap, address, bytes, 0, handle, 0);
  undo_with(driver_.cuMemUnmap, address, bytes);
  const CUmemAccessDesc access{location_of(gpu_), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  acquire(driver_.cuMemSetAccess, address, bytes, &access, 1);
}

ShareableHandle export_handle(Gpu& gpu, Handle handle, Path path) {
  const Driver& driver = gpu.driver();
  ShareableHandle shareable{.path = path};
  if (path == Path::fabric) {
    driver.cuMemExportToShareableHandle(&shareable.fabric, handle, handle_type(path), 0);
  } else {
    int number = -1;
    driver.cuMemExportToShareableHandle(&number, handle, handle_type(path), 0);
    shareable.descriptor = std::make_shared<os::Descriptor>(adopt_descriptor(number));
  }
  return shareable;
}

Handle BorrowedHandles::borrow(const void* address) {
  Handle handle = 0;
  gpu_.driver().cuMemRetainAllocationHandle(&handle, const_cast<void*>(address));
  return handles_.emplace_back(handle);
}

void identify_virtual_memory(Gpu& gpu, BorrowedHandles& handles, const SharingMode& mode,
                             const PointerAttributes& pointer, SharedAllocation& allocation) {
  allocation.handle = handles.borrow(byte_pointer(allocation.address));
  allocation.path = choose_path(gpu, allocation.handle, mode);
  allocation.id = {pointer.buffer_id, pointer.block_id};  // Addresses can be mapped anew.
}

int Gpu::make_dma_buf(const void* data, std::size_t bytes) {
  int descriptor = -1;
  driver_.cuMemGetHandleForAddressRange(&descriptor, device_pointer(data), bytes,
                                        CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
  return adopt_descriptor(descriptor).release();
}

}  // namespace symmem::gpu
