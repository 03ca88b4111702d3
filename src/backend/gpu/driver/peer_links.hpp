// Where a GPU's NVLinks or xGMI links lead. A rank may see no GPU but its own, so each describes
// that one, and ranks compare the descriptions.
#pragma once

#include <array>
#include <cstdint>
#include <sstream>
#include <string>

namespace symmem::gpu {

struct PciAddress {
  std::uint32_t domain = 0;
  std::uint32_t bus = 0;
  std::uint32_t device = 0;

  friend bool operator==(const PciAddress&, const PciAddress&) = default;
};

/// From `0000:3b:00.0`.
inline PciAddress pci_address_from(const std::string& text) {
  PciAddress address;
  char colon = 0;
  std::istringstream(text) >> std::hex >> address.domain >> colon >> address.bus >> colon >>
      address.device;
  return address;
}

/// Of the links that are up.
struct PeerLinks {
  static constexpr unsigned kMaxLinks = 18;  // `NVML_NVLINK_MAX_LINKS`.

  PciAddress own;
  bool reach_a_switch = false;
  unsigned direct = 0;  // How many lead elsewhere: to the first so many of `far_ends`.
  std::array<PciAddress, kMaxLinks> far_ends = {};
};

}  // namespace symmem::gpu
