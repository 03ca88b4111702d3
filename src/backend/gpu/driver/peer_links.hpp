// Where a GPU's NVLinks lead. A rank may see no GPU but its own, so each describes that one, and
// ranks compare the descriptions.
#pragma once

#include <array>
#include <cstdint>

namespace symmem::gpu {

struct PciAddress {
  std::uint32_t domain = 0;
  std::uint32_t bus = 0;
  std::uint32_t device = 0;

  friend bool operator==(const PciAddress&, const PciAddress&) = default;
};

/// Of the links that are up.
struct PeerLinks {
  static constexpr unsigned kMaxLinks = 18;  // `NVML_NVLINK_MAX_LINKS`.

  PciAddress own;
  bool reach_a_switch = false;
  unsigned direct = 0;  // How many lead elsewhere: to the first so many of `far_ends`.
  std::array<PciAddress, kMaxLinks> far_ends = {};
};

}  // namespace symmem::gpu
