#include "backend/gpu/driver/shared_allocation.hpp"

#include <symmem/arithmetic.hpp>
#include "backend/gpu/driver/pointer.hpp"
#include "base/fail.hpp"

namespace symmem::gpu {
namespace {

[[noreturn]] void refuse(std::string_view reason) {
  fail(ErrorCode::invalid_argument, "cannot share this memory: ", reason,
       "; use MemoryKind::shareable or Group::allocate");
}

void require_device_memory(Provenance provenance) {
  switch (provenance) {
    case Provenance::unknown: refuse("it is not GPU memory");
    case Provenance::host: refuse("it is page-locked host memory");
    case Provenance::managed: refuse("it is managed memory");
    case Provenance::pool: refuse("it comes from a stream-ordered pool");
    case Provenance::legacy:
    case Provenance::other_device_memory: return;
  }
}

void require_on(const Gpu& gpu, int ordinal) {
  if (ordinal != gpu.ordinal()) {
    refuse(concat("it is on cuda:", ordinal, ", but this rank is on cuda:", gpu.ordinal()));
  }
}

Path choose_path(Gpu& gpu, Handle handle, const SharingMode& mode) {
  CUmemAllocationProp properties{};
  gpu.driver().cuMemGetAllocationPropertiesFromHandle(&properties, handle);
  if (properties.location.type != CU_MEM_LOCATION_TYPE_DEVICE) refuse("it is host memory");
  require_on(gpu, properties.location.id);

  const auto allows = [&](Path path) {
    return (properties.requestedHandleTypes & handle_type(path)) != 0;
  };
  if (mode.path == Path::fabric && allows(Path::fabric)) return Path::fabric;
  if (mode.spans_machines) refuse("it was created without CU_MEM_HANDLE_TYPE_FABRIC");
  if (!allows(Path::descriptor)) {
    refuse("it was created without CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR");
  }
  return Path::descriptor;
}

}  // namespace

SharedAllocation create_allocation(Gpu& gpu, DriverResources& resources, Path path,
                                   std::size_t bytes, std::size_t granularity) {
  SharedAllocation allocation;
  allocation.path = path;
  allocation.size = round_up(larger<std::size_t>(bytes, 1), granularity);
  if (path == Path::legacy_ipc) {
    allocation.address = resources.allocate_for_ipc(allocation.size);
    allocation.id = {inspect(gpu.driver(), byte_pointer(allocation.address)).buffer_id,
                     allocation.address};
  } else {
    allocation.handle = resources.create_memory(allocation.size, path == Path::fabric);
  }
  return allocation;
}

SharedAllocation find_allocation(Gpu& gpu, BorrowedHandles& handles, const SharingMode& mode,
                                 const void* data, std::size_t bytes) {
  const PointerAttributes pointer = inspect(gpu.driver(), data);
  require_device_memory(pointer.provenance);

  SharedAllocation allocation;
  gpu.driver().cuMemGetAddressRange(&allocation.address, &allocation.size, device_pointer(data));
  const std::size_t room = allocation.address + allocation.size - device_pointer(data);
  require(bytes <= room, "cannot share ", bytes, " bytes here: their allocation ends after ", room);

  if (pointer.provenance == Provenance::legacy) {
    require_on(gpu, pointer.ordinal);
    if (mode.spans_machines) refuse("cudaMalloc memory cannot leave its machine");
    allocation.path = Path::legacy_ipc;
    allocation.id = {pointer.buffer_id, allocation.address};
  } else {
    allocation.handle = handles.borrow(data);
    allocation.path = choose_path(gpu, allocation.handle, mode);
    allocation.id = {pointer.buffer_id, pointer.block_id};  // Addresses can be mapped anew.
  }
  return allocation;
}

}  // namespace symmem::gpu
