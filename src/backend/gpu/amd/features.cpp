// What an AMD GPU is and what it can do.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <string_view>

#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/support.hpp"
#include "base/fail.hpp"

namespace symmem::gpu {

// HIP's UUID is 16 characters, which a GPU without a serial number lacks and the partitions of one
// GPU may share. With the PCI address mixed in, two devices differ if either does.
CUuuid Gpu::find_uuid() const {
  CUuuid uuid{};
  CUuuid place{};
  driver_.cuDeviceGetUuid(&uuid, device_);
  driver_.cuDeviceGetPCIBusId(place.bytes, sizeof place.bytes, device_);
  std::ranges::transform(uuid.bytes, place.bytes, uuid.bytes, std::bit_xor<>());
  return uuid;
}

void Gpu::add_vendor_properties(DeviceProperties& properties) {
  hipDeviceProp_tR0600 all{};
  driver_.hipGetDevicePropertiesR0600(&all, device_);
  const std::string_view target = all.gcnArchName;  // `gfx942:sramecc+:xnack-`.
  properties.architecture = target.substr(0, target.find(':'));
  const std::string_view serial(all.uuid.bytes, ::strnlen(all.uuid.bytes, sizeof all.uuid.bytes));
  properties.uuid = concat("GPU-", serial);
  properties.processors = all.multiProcessorCount;
}

// NOLINTNEXTLINE(readability-make-member-function-const): NVIDIA's makes a trial allocation.
Support Gpu::probe(Feature feature) {
  const auto given = [&](hipDeviceAttribute_t which, const char* otherwise) {
    return attribute(which) != 0 ? yes() : no(otherwise);
  };
  switch (feature) {
    case Feature::virtual_memory:
    case Feature::descriptor_handles:
      return given(hipDeviceAttributeVirtualMemoryManagementSupported,
                   "the driver has no virtual memory management for this GPU");
    case Feature::legacy_ipc: return yes();
    case Feature::managed_memory:
      return given(hipDeviceAttributeManagedMemory, "this GPU has no managed memory");
    case Feature::stream_ordered_memory:
      return given(hipDeviceAttributeMemoryPoolsSupported,
                   "the driver has no memory pools for this GPU");
    case Feature::host_registration:
      return given(hipDeviceAttributeHostRegisterSupported,
                   "the driver cannot register host memory with this GPU");
    case Feature::fabric_handles: return no("AMD GPUs have no NVLink fabric");
    case Feature::multicast: return no("AMD GPUs have no multicast");
    case Feature::rdma: return no("HIP cannot tell whether a network card can address this GPU");
    case Feature::dma_buf: return no("symmem does not export dma-bufs on HIP");
    case Feature::mps: return no("processes share an AMD GPU without MPS");
  }
  fail(ErrorCode::invalid_argument, "unknown feature ", static_cast<int>(feature));
}

// HIP tells of no GPU that this process cannot see, so a link to one counts as PCIe.
PeerLinks Gpu::find_peer_links() {
  constexpr std::uint32_t kXgmi = 4;  // `HSA_AMD_LINK_INFO_TYPE_XGMI`.
  PeerLinks links{.own = pci_address_from(properties().pci_address)};
  for (int ordinal = 0; ordinal < process_.gpu_count(); ++ordinal) {
    std::uint32_t type = 0;
    std::uint32_t hops = 0;
    if (ordinal == ordinal_ ||
        !driver_.hipExtGetLinkTypeAndHopCount.attempt(ordinal_, ordinal, &type, &hops) ||
        type != kXgmi)
      continue;
    // The partitions of a GPU differ only in their PCI function.
    const PciAddress far_end = pci_address_from(process_.gpu(ordinal).properties().pci_address);
    const bool known =
        std::ranges::count(std::span(links.far_ends).first(links.direct), far_end) != 0;
    if (!known && links.direct < PeerLinks::kMaxLinks) links.far_ends[links.direct++] = far_end;
  }
  return links;
}

backend::Clique Gpu::clique() { return {}; }

}  // namespace symmem::gpu
