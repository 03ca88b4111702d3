// How a rank exports memory to other ranks.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "backend/gpu/driver/driver.hpp"
#include "os/descriptor.hpp"

namespace symmem::gpu {

class Gpu;

/// Physical memory, or a multicast object.
using Handle = CUmemGenericAllocationHandle;

enum class Path : std::uint32_t { descriptor, fabric, legacy_ipc };

std::string_view to_string(Path path) noexcept;

/// What lets another rank import a `Handle`.
struct ShareableHandle {
  Path path = Path::descriptor;
  CUmemFabricHandle fabric = {};
  std::shared_ptr<const os::Descriptor> descriptor = {};
};

/// The vendor defines it.
ShareableHandle export_handle(Gpu& gpu, Handle handle, Path path);

/// Takes ownership of a descriptor that the driver made, and sets close-on-exec on it.
os::Descriptor adopt_descriptor(int number);

}  // namespace symmem::gpu
