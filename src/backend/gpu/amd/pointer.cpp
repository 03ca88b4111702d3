#include "backend/gpu/driver/pointer.hpp"

#include <optional>

#include "backend/gpu/driver/gpu.hpp"

namespace symmem::gpu {
namespace {

hipPointerAttribute_t attributes_of(const Driver& driver, const void* address) {
  hipPointerAttribute_t attributes{};
  driver.hipPointerGetAttributes(&attributes, address);
  return attributes;
}

/// A GPU's access to virtual memory. No attribute tells such memory from `hipMalloc`'s, but this
/// call refuses all other.
std::optional<bool> has_virtual_access(const Driver& driver, int ordinal, const void* address) {
  const hipMemLocation location{hipMemLocationTypeDevice, ordinal};
  unsigned long long flags = 0;
  const Outcome outcome =
      driver.hipMemGetAccess.attempt(&flags, &location, const_cast<void*>(address));
  if (outcome.result == hipErrorInvalidValue) return std::nullopt;
  outcome.check();
  return flags != hipMemAccessFlagsProtNone;
}

}  // namespace

// A pool's memory looks like any other here, and legacy IPC can share it.
PointerAttributes inspect(const Driver& driver, const void* address) {
  const hipPointerAttribute_t attributes = attributes_of(driver, address);
  PointerAttributes pointer{Provenance::host, attributes.device, 0, 0};
  if (attributes.type == hipMemoryTypeUnregistered) {
    pointer.provenance = Provenance::unknown;
  } else if (attributes.isManaged != 0) {
    pointer.provenance = Provenance::managed;
  } else if (attributes.type == hipMemoryTypeDevice) {
    const bool is_virtual = has_virtual_access(driver, attributes.device, address).has_value();
    pointer.provenance = is_virtual ? Provenance::other_device_memory : Provenance::legacy;
    driver.hipPointerGetAttribute(&pointer.buffer_id, HIP_POINTER_ATTRIBUTE_BUFFER_ID,
                                  const_cast<void*>(address));
  }
  return pointer;
}

AddressRange range_at(Gpu& gpu, const void* address) {
  const Driver& driver = gpu.driver();
  const hipPointerAttribute_t attributes = attributes_of(driver, address);
  if (attributes.type == hipMemoryTypeUnregistered) return {};

  // The attribute for a range's size has 32 bits. Registered memory has no base here, and so
  // counts as one byte long.
  AddressRange range{.has_memory = true, .owner = attributes.device, .reachable = true};
  driver.cuMemGetAddressRange.attempt(&range.start, &range.size, device_pointer(address));
  if (device_pointer(address) - range.start >= range.size) {
    range.start = device_pointer(address);
    range.size = 1;
  }
  if (attributes.type == hipMemoryTypeDevice && range.owner != gpu.ordinal()) {
    // Of `hipMalloc`'s memory, HIP tells only whether peer access could have been enabled.
    range.reachable = has_virtual_access(driver, gpu.ordinal(), address)
                          .value_or(gpu.can_access(gpu.process().gpu(range.owner)).available);
  }
  return range;
}

}  // namespace symmem::gpu
