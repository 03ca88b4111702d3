#pragma once

#include <cstddef>

#include <symmem/device/packet_layout.hpp>

namespace symmem::plan {

/// Whether an LL kernel's packets fit the workspace, if each rank sends each peer `rows` slices of
/// `slice_bytes`. A two-shot needs the same room again for the results.
constexpr bool ll_fits(int ranks, std::size_t slice_bytes, std::size_t rows, bool two_shot) {
  constexpr unsigned kWidestWord = 8;  // Its runs are the longest, and so have the most padding.
  return device::packet_items(slice_bytes, kWidestWord) * rows <=
         device::most_packet_items(ranks, kWidestWord, two_shot ? 2 : 1);
}

}  // namespace symmem::plan
