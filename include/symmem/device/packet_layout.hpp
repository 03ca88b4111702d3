// How a message is cut into low-latency (LL) packets. The host works these out for a kernel.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/arithmetic.hpp>
#include <symmem/attributes.hpp>
#include <symmem/device/arch/parameters.hpp>
#include <symmem/device/ring.hpp>
#include <symmem/limits.hpp>
#include <symmem/operand.hpp>

namespace symmem::device {

/// A thread takes one item at a time: a word from each of `arch::kPacketWords` rows. A warp's items
/// are a run, so each of its accesses is contiguous. A word is 4 bytes, and an item one packet, or
/// for elements of 8 bytes twice that.
SYMMEM_HOST_DEVICE constexpr unsigned run_bytes(unsigned word_bytes) {
  return arch::kWarpSize * arch::kPacketWords * word_bytes;
}

SYMMEM_HOST_DEVICE constexpr std::size_t packet_items(std::size_t bytes, unsigned word_bytes) {
  return divide_up(bytes, run_bytes(word_bytes)) * arch::kWarpSize;
}

/// The length of rows that each begin a new run.
SYMMEM_HOST_DEVICE constexpr std::size_t padded_bytes(std::size_t row_bytes, std::size_t rows,
                                                      unsigned word_bytes = 4) {
  return rows == 1 ? row_bytes : round_up(row_bytes, run_bytes(word_bytes)) * rows;
}

/// The most items that a call can send each of `ranks`, in each of its `phases`.
SYMMEM_HOST_DEVICE constexpr std::size_t most_packet_items(int ranks, unsigned word_bytes,
                                                           unsigned phases = 1) {
  const std::size_t item_bytes = word_bytes / sizeof(std::uint32_t) * arch::kPacketBytes;
  return round_down(kPacketSlotBytes / (item_bytes * ranks * phases), arch::kWarpSize);
}

/// Items in rows of equal length, each of which begins a new run.
class ItemRows {
 public:
  /// `items` is a multiple of a warp.
  SYMMEM_HOST_DEVICE explicit ItemRows(std::size_t items)
      : items_(static_cast<unsigned>(items)),
        inverse_(static_cast<unsigned>(divide_up(1U << 31, larger(runs(), 1U)))) {}

  /// Of one row.
  [[nodiscard]] SYMMEM_HOST_DEVICE unsigned items() const { return items_; }
  [[nodiscard]] SYMMEM_HOST_DEVICE unsigned runs() const { return items_ / arch::kWarpSize; }

  struct Place {
    unsigned row;
    unsigned item;  ///< Within the row.
  };

  /// For as many items as packet slots hold.
  [[nodiscard]] SYMMEM_HOST_DEVICE Place locate(unsigned item) const {
    const std::uint64_t twice_the_run = 2 * (item / arch::kWarpSize);
    const auto row = static_cast<unsigned>(twice_the_run * inverse_ >> 32);
    return {row, item - row * items_};
  }

 private:
  unsigned items_;
  unsigned inverse_;  // 2^31 over the runs, rounded up. A division would want a branch round it.
};

/// Whom a rank sends to, by their steps from it, or hears from, by rank. Never the rank itself.
template <int kMost>
struct PeerSet {
  std::uint32_t bits[(kMost + 31) / 32] = {};

  /// These take anything that has `contains(rank)`.
  template <class Ranks>
  static PeerSet receivers(const GroupHandle& group, const Ranks& ranks) {
    return of(group, ranks, [&](int rank) { return steps_to(group, rank); });
  }
  template <class Ranks>
  static PeerSet senders(const GroupHandle& group, const Ranks& ranks) {
    return of(group, ranks, [](int rank) { return rank; });
  }

  SYMMEM_HOST_DEVICE bool operator()(int index) const {
    return (bits[static_cast<unsigned>(index) / 32] >> index % 32 & 1) != 0;
  }

 private:
  template <class Ranks, class Index>
  static PeerSet of(const GroupHandle& group, const Ranks& ranks, Index index) {
    PeerSet set;
    for (int rank = 0; rank < group.size; ++rank) {
      if (rank != group.rank && ranks.contains(rank))
        set.bits[index(rank) / 32] |= 1U << index(rank) % 32;
    }
    return set;
  }
};

struct Piece {
  unsigned offset;
  unsigned bytes;
};

/// An operand in pieces, which may start and end anywhere. One that is empty reads as zeros.
template <int kCount>
struct Pieces {
  std::byte* data;
  unsigned low_bits;  ///< Of all their addresses and lengths, or-ed.
  Piece pieces[kCount];

  SYMMEM_HOST_DEVICE static Pieces at(std::byte* data) {
    return {data, static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(data)), {}};
  }

  SYMMEM_HOST_DEVICE static Pieces whole(std::byte* data, std::size_t bytes) {
    Pieces operand = at(data);
    operand.set(0, {0, bytes});
    return operand;
  }

  SYMMEM_HOST_DEVICE void set(int index, Range range) {
    pieces[index] = {static_cast<unsigned>(range.offset), static_cast<unsigned>(range.bytes)};
    low_bits |= static_cast<unsigned>(range.offset | range.bytes);
  }
};

}  // namespace symmem::device
