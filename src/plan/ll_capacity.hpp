#pragma once

#include <cstddef>

#include <symmem/arithmetic.hpp>

namespace symmem::plan {

/// Whether an LL kernel's packets fit the workspace, if each rank sends each peer `rows` slices of
/// `slice_bytes`. A two-shot needs the same room again for the results.
constexpr bool ll_fits(int ranks, std::size_t slice_bytes, std::size_t rows, bool two_shot) {
  constexpr std::size_t kRunBytes = 768;  // Each row is padded to whole runs of packets.
  constexpr std::size_t kCapacity = 3 * kMiB;
  const std::size_t packet_bytes = round_up(slice_bytes, kRunBytes) * rows * 4 / 3;
  return packet_bytes * static_cast<std::size_t>(ranks) * (two_shot ? 2 : 1) <= kCapacity;
}

}  // namespace symmem::plan
