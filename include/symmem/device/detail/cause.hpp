#pragma once

#include <cstdint>

namespace symmem::detail {

/// Why a protocol gave up, and what its two words of evidence hold.
enum class Cause : std::uint32_t {
  none,
  timeout,
  peer_lost,
  mismatch,          // The peer's signature.
  message_mismatch,  // The labels of the receive and of the send.
  overlap,           // Two collectives, or two transfers in one direction with one peer.
  bad_send_counts,   // The count that is negative or ends past the input; the input's elements.
  output_overflow,   // The elements received; the output's elements.
  bad_argument,      // A kernel's peer and channel, one of which is out of range.
  wrong_group_size,  // The `kMost` that a kernel was compiled for; the group's size.
  too_many_packets,  // The item; how many there is room for.
  bad_tile_unit,     // The unit; the largest that fits.
  refused,           // A kernel's work returned false, although no wait had.
  unknown_expert,    // The id; its index among the route's ids.
  too_many_rows,     // The rows that the route gives this rank; those that the operand holds.
  route_mismatch,    // The numbers of the calls that resolved this rank's route, and the peer's.
  bad_route,         // The tokens of a route that its storage does not hold.
  group_failed,      // The host knew first, so there is nothing to report.
};

}  // namespace symmem::detail
