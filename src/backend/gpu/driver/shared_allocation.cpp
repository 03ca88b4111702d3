#include "backend/gpu/driver/shared_allocation.hpp"

#include <symmem/arithmetic.hpp>
#include "base/fail.hpp"

namespace symmem::gpu {
namespace {

void require_device_memory(Provenance provenance) {
  switch (provenance) {
    case Provenance::unknown: refuse_to_share("it is not GPU memory");
    case Provenance::host: refuse_to_share("it is page-locked host memory");
    case Provenance::managed: refuse_to_share("it is managed memory");
    case Provenance::pool: refuse_to_share("it comes from a stream-ordered pool");
    case Provenance::legacy:
    case Provenance::other_device_memory: return;
  }
}

}  // namespace

void refuse_to_share(std::string_view reason) {
  fail(ErrorCode::invalid_argument, "cannot share this memory: ", reason,
       "; use MemoryKind::shareable or Group::allocate");
}

void require_memory_on(const Gpu& gpu, int ordinal) {
  if (ordinal != gpu.ordinal()) {
    refuse_to_share(
        concat("it is on cuda:", ordinal, ", but this rank is on cuda:", gpu.ordinal()));
  }
}

SharedAllocation create_allocation(Gpu& gpu, DriverResources& resources, Path path,
                                   std::size_t bytes, std::size_t granularity, Contents contents) {
  if (contents == Contents::flags && !virtual_memory_holds_flags(gpu.driver()))
    path = Path::legacy_ipc;
  SharedAllocation allocation;
  allocation.path = path;
  allocation.size = round_up(larger<std::size_t>(bytes, 1), granularity);
  if (path == Path::legacy_ipc) {
    allocation.address = resources.allocate_for_ipc(allocation.size, contents);
    allocation.id = {inspect(gpu.driver(), byte_pointer(allocation.address)).buffer_id,
                     allocation.address};
  } else {
    allocation.handle = resources.create_memory(allocation.size, path == Path::fabric, contents);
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
    require_memory_on(gpu, pointer.ordinal);
    if (mode.spans_machines) refuse_to_share("cudaMalloc memory cannot leave its machine");
    allocation.path = Path::legacy_ipc;
    allocation.id = {pointer.buffer_id, allocation.address};
  } else {
    identify_virtual_memory(gpu, handles, mode, pointer, allocation);
  }
  return allocation;
}

}  // namespace symmem::gpu
