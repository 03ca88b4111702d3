// How a group divides its `MessageState`, and which protocol a message takes. Both depend only on
// what all ranks share, so the two ends of a message cut it alike.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include <symmem/arithmetic.hpp>

#include "collectives/send_recv/gpu/state.hpp"

namespace symmem::gpu::messages {

enum class Protocol : std::uint8_t {
  packets,     ///< LL: data and flag in one store. No fence.
  eager,       ///< Through the link's ring, whether or not the receive has started.
  rendezvous,  ///< The sender asks, and the running receiver says where to write.
};

/// The data that one warp moves in packets at a time: 8 bytes a packet, and 4 packets a thread.
inline constexpr unsigned kPacketTurnBytes = 1 * kKiB;

/// The data that one warp copies at a time: 16 vectors a thread.
inline constexpr unsigned kLongPartBytes = 8 * kKiB;

struct Route {
  Protocol protocol;
  std::size_t share;   ///< The bytes in each stripe but the last.
  unsigned slots = 1;  ///< An eager message that is too long for one slot of a ring takes them all.
};

struct Layout {
  unsigned stripes;
  unsigned packet_stripes;     ///< The first so many have packet slots.
  unsigned packet_slot_bytes;  ///< Twice the data that one holds.
  unsigned ring_slot_bytes;
  unsigned pool_slot_bytes;
  unsigned pool_step_bytes;  ///< A step that has the pool fills its slot there, then the ring's.

  /// For a group whose kernels have up to `blocks`.
  static Layout of(int ranks, int blocks) {
    // A block has a warp for each of so many turns, in each direction.
    constexpr std::size_t kMostTurns = 8;
    constexpr std::size_t kAreaForATurn = std::size_t{2} * kSlots * kPacketTurnBytes;
    // A step this long hides its fence, and a longer one would only take more of L2.
    constexpr std::size_t kLongestStep = 128 * kKiB;

    const std::size_t stripes = std::min(blocks, kMaxStripes);
    const std::size_t pair_turns = kPacketAreaBytes / ranks / kAreaForATurn;
    const std::size_t turns =
        std::min({std::bit_ceil(divide_up(pair_turns, stripes)), pair_turns, kMostTurns});
    const std::size_t ring_slot =
        round_up(divide_up(kRingAreaBytes, ranks * stripes), kLineBytes) / kSlots;
    const auto step_within = [&](std::size_t bytes) {
      return static_cast<unsigned>(round_down(smaller(bytes, kLongestStep), kLongPartBytes));
    };
    const unsigned pool_slot = step_within(kPoolBytes / kSlots / stripes);
    return {.stripes = static_cast<unsigned>(stripes),
            .packet_stripes = static_cast<unsigned>(smaller(stripes, pair_turns / turns)),
            .packet_slot_bytes = static_cast<unsigned>(2 * turns * kPacketTurnBytes),
            .ring_slot_bytes = static_cast<unsigned>(ring_slot),
            .pool_slot_bytes = pool_slot,
            .pool_step_bytes = step_within(pool_slot + ring_slot)};
  }

  // The longest message of each protocol.
  [[nodiscard]] std::size_t packet_limit() const {
    return std::size_t{packet_stripes} * packet_slot_bytes / 2;
  }
  [[nodiscard]] std::size_t eager_limit() const {
    return std::size_t{stripes} * kSlots * ring_slot_bytes;
  }

  [[nodiscard]] Route route(std::size_t bytes) const {
    if (bytes <= packet_limit()) {
      const std::size_t share = round_up(divide_up(bytes, packet_stripes), kPacketTurnBytes);
      return {Protocol::packets, larger<std::size_t>(share, kPacketTurnBytes)};
    }
    const std::size_t share = round_up(divide_up(bytes, stripes), kLineBytes);
    if (bytes > eager_limit()) return {Protocol::rendezvous, share};
    if (share > ring_slot_bytes) return {Protocol::eager, share, kSlots};
    // Each block pays for a fence, so none gets very little.
    const auto least = smaller<std::size_t>(4 * kKiB, ring_slot_bytes);
    return {Protocol::eager, larger(share, round_down(least, kLineBytes))};
  }
};

}  // namespace symmem::gpu::messages
