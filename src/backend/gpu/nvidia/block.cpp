#include "backend/gpu/nvidia/block.hpp"

#include <symmem/arithmetic.hpp>
#include "backend/gpu/nvidia/pointer.hpp"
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

Path choose_path(Gpu& gpu, Handle handle, const Terms& terms) {
  CUmemAllocationProp properties{};
  gpu.driver().cuMemGetAllocationPropertiesFromHandle(&properties, handle);
  if (properties.location.type != CU_MEM_LOCATION_TYPE_DEVICE) refuse("it is host memory");
  require_on(gpu, properties.location.id);

  const auto allows = [&](Path path) {
    return (properties.requestedHandleTypes & handle_type(path)) != 0;
  };
  if (terms.path == Path::fabric && allows(Path::fabric)) return Path::fabric;
  if (terms.spans_machines) refuse("it was created without CU_MEM_HANDLE_TYPE_FABRIC");
  if (!allows(Path::descriptor)) {
    refuse("it was created without CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR");
  }
  return Path::descriptor;
}

}  // namespace

Block create_block(Gpu& gpu, Holdings& holdings, Path path, std::size_t bytes,
                   std::size_t granularity) {
  Block block;
  block.path = path;
  block.size = round_up(larger<std::size_t>(bytes, 1), granularity);
  if (path == Path::legacy_ipc) {
    block.address = holdings.allocate_for_ipc(block.size);
    block.id = {inspect(gpu.driver(), byte_pointer(block.address)).buffer_id, block.address};
  } else {
    block.handle = holdings.create_memory(block.size, path == Path::fabric);
  }
  return block;
}

Block find_block(Gpu& gpu, Holdings& holdings, const Terms& terms, const void* data,
                 std::size_t bytes) {
  const PointerFacts facts = inspect(gpu.driver(), data);
  require_device_memory(facts.provenance);

  Block block;
  gpu.driver().cuMemGetAddressRange(&block.address, &block.size, device_pointer(data));
  const std::size_t room = block.address + block.size - device_pointer(data);
  require(bytes <= room, "cannot share ", bytes, " bytes here: their allocation ends after ", room);

  if (facts.provenance == Provenance::legacy) {
    require_on(gpu, facts.ordinal);
    if (terms.spans_machines) refuse("cudaMalloc memory cannot leave its machine");
    block.path = Path::legacy_ipc;
    block.id = {facts.buffer_id, block.address};
  } else {
    // Other memory can be mapped at the same address later, so the handle is part of the identity.
    block.handle = holdings.retain_handle(data);
    block.path = choose_path(gpu, block.handle, terms);
    block.id = {facts.buffer_id, block.handle};
  }
  return block;
}

}  // namespace symmem::gpu
