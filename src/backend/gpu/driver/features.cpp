// What a GPU is and what it can do.

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/support.hpp"
#include "base/concat.hpp"

namespace symmem::gpu {
namespace {

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

}  // namespace

const DeviceProperties& Gpu::properties() {
  const std::scoped_lock lock(features_mutex_);
  if (properties_) return *properties_;

  std::array<char, 256> name{};
  std::array<char, 32> pci_address{};
  DeviceProperties properties;
  driver_.cuDeviceGetName(name.data(), name.size(), device_);
  driver_.cuDeviceGetPCIBusId(pci_address.data(), pci_address.size(), device_);
  driver_.cuDeviceTotalMem(&properties.memory_bytes, device_);
  properties.vendor = kVendor;
  properties.name = name.data();
  properties.pci_address = lower_case(pci_address.data());
  add_vendor_properties(properties);
  return properties_.emplace(std::move(properties));
}

Support Gpu::supports(Feature feature) {
  const Settings settings = Settings::read();
  const bool needs_virtual_memory =
      feature == Feature::virtual_memory || feature == Feature::descriptor_handles ||
      feature == Feature::fabric_handles || feature == Feature::multicast;
  if (needs_virtual_memory && !settings.virtual_memory) return no("SYMMEM_VMM is off");
  if (feature == Feature::fabric_handles && !settings.fabric) return no("SYMMEM_FABRIC is off");
  if (feature == Feature::multicast && !settings.multicast) return no("SYMMEM_MULTICAST is off");
  return probe(feature);
}

Support Gpu::can_access(Device& peer) {
  if (peer.kind() != DeviceKind::cuda) {
    return no("a GPU addresses only host memory that is pinned, registered or managed");
  }
  if (&peer == this) return yes();
  int possible = 0;
  driver_.cuDeviceCanAccessPeer(&possible, device_, static_cast<Gpu&>(peer).device());
  return possible != 0 ? yes()
                       : no(concat("no ", kDirectLink,
                                   " or PCIe peer-to-peer path leads from cuda:", ordinal_,
                                   " to cuda:", peer.ordinal()));
}

const PeerLinks& Gpu::peer_links() {
  const std::scoped_lock lock(peer_links_mutex_);
  if (!peer_links_) peer_links_ = find_peer_links();
  return *peer_links_;
}

}  // namespace symmem::gpu
