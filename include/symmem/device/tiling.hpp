#pragma once

#include <cstddef>

#include <symmem/arithmetic.hpp>
#include <symmem/attributes.hpp>
#include <symmem/device/arch/parameters.hpp>
#include <symmem/limits.hpp>
#include <symmem/operand.hpp>

namespace symmem::device {

/// Blocks work through an operand in rounds, a tile each, and pass the tiles through staging. There
/// each block has `inboxes` slots that peers push to, in two sets, and may have an outbox that they
/// pull from, in three. staging.cuh has the reason. The host can work it out for a kernel.
class Tiling {
 public:
  struct Slots {
    unsigned inboxes;
    bool outbox;
  };

  /// Equal tiles for `bytes`, of about `widest` at most, that are multiples of `unit`. That must be
  /// from 1 to `largest_tile(blocks, slots)`.
  SYMMEM_HOST_DEVICE Tiling(std::size_t bytes, unsigned blocks, Slots slots, unsigned widest,
                            unsigned unit = arch::kLineBytes)
      : blocks_(blocks), inboxes_(slots.inboxes), block_slots_(count(slots)) {
    const std::size_t share = divide_up(bytes, blocks);
    if (share <= widest * 3 / 2) widest = widest * 3 / 2;  // That is better than a second round.
    widest = smaller(larger(widest, unit), largest_tile(blocks, slots)) / unit * unit;
    rounds_ = share <= widest ? 1 : static_cast<unsigned>(divide_up(share, widest));
    tile_ = static_cast<unsigned>(round_up(divide_up(share, rounds_), unit));
    slot_bytes_ = static_cast<unsigned>(round_up(tile_, kLine)) + kLine;
  }

  /// What staging has room for.
  SYMMEM_HOST_DEVICE static constexpr unsigned largest_tile(unsigned blocks, Slots slots) {
    const unsigned room =
        static_cast<unsigned>(kStagingBytes) / (blocks * larger(count(slots), 1U));
    return room / kLine * kLine - kLine;
  }

  /// The most blocks whose tiles are still worth a barrier, with an inbox for each of `ranks`.
  static constexpr int most_blocks(int ranks) {
    constexpr std::size_t kLeastSlot = 2 * kKiB + kLine;
    return static_cast<int>(kStagingBytes / kLeastSlot) / (2 * ranks + 3);
  }

  [[nodiscard]] SYMMEM_HOST_DEVICE unsigned rounds() const { return rounds_; }
  [[nodiscard]] SYMMEM_HOST_DEVICE unsigned tile_bytes() const { return tile_; }

  /// A block's part of `bytes` in a round.
  [[nodiscard]] SYMMEM_HOST_DEVICE Range tile(std::size_t bytes, unsigned block,
                                              unsigned round) const {
    return Range{0, bytes}.part((std::size_t{round} * blocks_ + block) * tile_, tile_);
  }

  // Offsets into any rank's staging. A slot is a cache line longer than a tile, so that the tile
  // can lie in it at an operand's alignment.

  [[nodiscard]] SYMMEM_HOST_DEVICE unsigned inbox(unsigned block, unsigned round,
                                                  unsigned index) const {
    return (block * block_slots_ + round % 2 * inboxes_ + index) * slot_bytes_;
  }

  [[nodiscard]] SYMMEM_HOST_DEVICE unsigned outbox(unsigned block, unsigned round) const {
    return (block * block_slots_ + 2 * inboxes_ + round % 3) * slot_bytes_;
  }

  /// From one inbox to the next.
  [[nodiscard]] SYMMEM_HOST_DEVICE unsigned slot_bytes() const { return slot_bytes_; }

 private:
  static constexpr unsigned kLine = arch::kLineBytes;

  SYMMEM_HOST_DEVICE static constexpr unsigned count(Slots slots) {
    return 2 * slots.inboxes + (slots.outbox ? 3 : 0);
  }

  unsigned blocks_;
  unsigned inboxes_;
  unsigned block_slots_;
  unsigned rounds_ = 1;
  unsigned tile_ = 0;
  unsigned slot_bytes_ = 0;
};

/// The tile for a block that moves one for each of `ranks` in a round. Less would not hide the
/// barrier, and more would not stay in L2. It is a whole number of a warp's chunks.
SYMMEM_HOST_DEVICE constexpr unsigned widest_tile(int ranks) {
  constexpr unsigned kRoundBytes = 128 * kKiB;
  constexpr unsigned kChunkBytes = 8 * kKiB;
  return larger(kRoundBytes / kChunkBytes / static_cast<unsigned>(ranks), 1U) * kChunkBytes;
}

}  // namespace symmem::device
