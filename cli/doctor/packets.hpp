// Two ranks exchange packets in lockstep. Each polls for a packet while it is on its way, which is
// when a link that splits it shows the flag beside older data.
#pragma once

#include <cstdint>

#include <symmem/group.hpp>

namespace symmem::cli {

/// What rank 0 does to one of its packets on purpose. The receiver is not told.
enum class Damage : std::uint8_t { none, torn, dropped };

/// What vouches for a packet's data.
enum class PacketFormat : std::uint8_t {
  unknown,
  whole,      ///< One flag for 16 bytes.
  halves,     ///< A flag in each 8 bytes.
  signalled,  ///< The host has no flags in data, so its packet is a `put` with a signal.
};

/// What one rank has received.
struct PacketTally {
  PacketFormat format = PacketFormat::unknown;
  double latency_us = 0;      ///< Of an exchange, in which both ranks send at once.
  std::uint64_t rounds = 0;   ///< The exchanges that were complete.
  std::uint64_t arrived = 0;  ///< Torn or not.
  std::uint64_t torn = 0;
  std::uint64_t awaited = 0;  ///< Those of the next round that had not come at the deadline.
};

// Collective, in a group of two. If a wait ends they throw, with `tally` filled in.
void exchange_packets_on_gpu(Group& group, StreamView stream, Damage damage, PacketTally& tally);
void exchange_packets_on_host(Group& group, Damage damage, PacketTally& tally);

/// Differs from rank to rank and from use to use of a slot, in both its halves.
SYMMEM_HOST_DEVICE constexpr std::uint32_t packet_word(int sender, std::uint32_t use,
                                                       std::uint32_t index) {
  return (use * 0x85EB'CA6B + index * 2 + static_cast<std::uint32_t>(sender)) * 0x9E37'79B1;
}

}  // namespace symmem::cli
