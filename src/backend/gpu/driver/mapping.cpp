#include "backend/gpu/driver/mapping.hpp"

#include <algorithm>

#include <symmem/arithmetic.hpp>
#include "base/fail.hpp"

namespace symmem::gpu {

struct IpcMapping {
  explicit IpcMapping(Gpu& gpu) : resources(gpu) {}

  DriverResources resources;
  CUdeviceptr address = 0;
};

namespace {

struct ExportedAllocation {
  SharedAllocation allocation;
  CUmemFabricHandle fabric = {};
  CUipcMemHandle ipc = {};
};

/// For a peer in this process, which cannot open its own IPC handles. The peer's address works as
/// it is, given peer access.
CUdeviceptr use_directly(Gpu& gpu, const RankLocation& location, const SharedAllocation& allocation,
                         DriverResources& resources) {
  Gpu& owner = *gpu.process().find_gpu(location.gpu);
  if (&owner != &gpu) enable_peer_access(gpu.driver(), owner.context());
  resources.keep(gpu.process().allocations().find(allocation.address));
  return allocation.address;
}

/// All groups and ranks of a context share one mapping of an allocation.
CUdeviceptr open_once(Gpu& gpu, const RankLocation& location, const ExportedAllocation& exported,
                      DriverResources& resources) {
  const auto mapping = gpu.ipc_mappings().get({location.process, exported.allocation.id}, [&] {
    auto opened = std::make_shared<IpcMapping>(gpu);
    opened->address = opened->resources.open_ipc(exported.ipc, exported.allocation.size);
    return opened;
  });
  resources.keep(mapping);
  return mapping->address;
}

Handle import_export(const bootstrap::Payload& payload, DriverResources& resources) {
  const auto exported = payload.as<ExportedAllocation>();
  return resources.import_handle({exported.allocation.path, exported.fabric, payload.descriptor});
}

}  // namespace

bootstrap::Payload export_allocation(Gpu& gpu, const SharingMode& mode,
                                     const SharedAllocation& allocation) {
  ExportedAllocation exported{.allocation = allocation};
  if (allocation.path != Path::legacy_ipc) {
    const ShareableHandle shareable = export_handle(gpu, allocation.handle, allocation.path);
    exported.fabric = shareable.fabric;
    return bootstrap::Payload::of(exported, shareable.descriptor);
  }
  const auto elsewhere = [&](const RankLocation& location) {
    return location.process != gpu.process().id();
  };
  if (std::ranges::any_of(mode.locations, elsewhere)) {
    gpu.driver().cuIpcGetMemHandle(&exported.ipc, allocation.address);
  }
  return bootstrap::Payload::of(exported);
}

bootstrap::Payload create_and_export(Gpu& gpu, const SharingMode& mode, std::size_t bytes,
                                     std::size_t granularity, Contents contents, Mapping& mapping) {
  // Ranks of one process keep each other's legacy memory alive, so that memory needs an owner apart
  // from the mapping. Otherwise their mappings would own each other.
  const auto memory = std::make_shared<DriverResources>(gpu);
  mapping.resources.keep(memory);
  mapping.mine = create_allocation(gpu, *memory, mode.path, bytes, granularity, contents);
  if (mapping.mine.path == Path::legacy_ipc)
    gpu.process().allocations().insert(mapping.mine.address, memory);
  return export_allocation(gpu, mode, mapping.mine);
}

SharedAllocation exported_allocation(const bootstrap::Payload& payload) {
  return payload.as<ExportedAllocation>().allocation;
}

CUdeviceptr map_export(Gpu& gpu, const RankLocation& location, const bootstrap::Payload& payload,
                       CUdeviceptr reserved, DriverResources& resources) {
  const auto exported = payload.as<ExportedAllocation>();
  if (exported.allocation.path == Path::legacy_ipc) {
    return location.process == gpu.process().id()
               ? use_directly(gpu, location, exported.allocation, resources)
               : open_once(gpu, location, exported, resources);
  }
  resources.map(reserved, exported.allocation.size, import_export(payload, resources));
  return reserved;
}

void map_allocations(Gpu& gpu, const SharingMode& mode, int rank,
                     const std::vector<bootstrap::Payload>& exports, Mapping& mapping) {
  std::size_t stride = 0;
  bool flat = true;
  for (const bootstrap::Payload& payload : exports) {
    const SharedAllocation allocation = exported_allocation(payload);
    flat &= allocation.path != Path::legacy_ipc;
    if (allocation.path != Path::legacy_ipc) stride = larger(stride, allocation.size);
  }

  DriverResources& resources = mapping.resources;
  CUdeviceptr base = 0;
  if (stride != 0) {
    const std::size_t granularity = larger(mode.granularity, memory_granularity(gpu));
    stride = round_up(stride, granularity);
    base = resources.reserve(stride * exports.size(), granularity);
  }

  const auto map_peer = [&](int peer) {
    const CUdeviceptr address = base + peer * stride;
    if (peer != rank)
      return map_export(gpu, mode.locations[peer], exports[peer], address, resources);
    if (mapping.mine.path == Path::legacy_ipc) return mapping.mine.address;
    // An import counts its uses apart from the program's handle: see `BorrowedHandles`.
    if (mapping.is_borrowed) mapping.mine.handle = import_export(exports[rank], resources);
    resources.map(address, mapping.mine.size, mapping.mine.handle);
    return address;
  };
  for (int peer = 0; peer < static_cast<int>(exports.size()); ++peer) {
    try {
      mapping.addresses.push_back(byte_pointer(map_peer(peer)));
    } catch (const Error& error) {
      fail(error.code(), "cannot map the memory of rank ", peer, ": ", error.what());
    }
  }
  mapping.stride = flat ? stride : 0;
}

}  // namespace symmem::gpu
