// The symmetric memory through which a rank's data crosses the network. One collective runs at a
// time, so each kind of kernel divides the same bytes in its own way:
//
//                 0       2                 8           12 MiB
//     sliced      | slice | inbox                       |
//     fused norm  | slice | inbox           | rows      |
//     packed      | pack                    | partials  |
#pragma once

#include <cstddef>

#include <symmem/arithmetic.hpp>

#include "plan/island_map.hpp"
#include "plan/partition.hpp"

namespace symmem::islands {

inline constexpr std::size_t kSliceBytes = 2 * kMiB;  // The most that a rank reduces at a time.
inline constexpr std::size_t kPackBytes = 8 * kMiB;
inline constexpr std::size_t kTailBytes = 4 * kMiB;  // The rows, or the partials.
inline constexpr std::size_t kLineBytes = 128;       // As `Partition::balanced` rounds.

struct Scratch {
  Scratch(std::byte* memory, const plan::IslandMap& map)
      : slice(memory),
        inbox(memory + kSliceBytes),
        rows(memory + bytes(map) - kTailBytes),
        pack(memory),
        partials(memory + kPackBytes) {}

  /// The inbox must also hold what a two-shot folds of a slice: the stripes that meet it, with each
  /// island's part rounded up. That takes more room only among hundreds of ranks on unequal
  /// islands.
  static std::size_t bytes(const plan::IslandMap& map) {
    const std::size_t stripe =
        plan::Partition::balanced(kSliceBytes * map.smallest(), map.largest()).longest;
    const std::size_t stripes = kSliceBytes + (map.smallest() == map.largest() ? 0 : 2 * stripe);
    const std::size_t rounding = kLineBytes * map.islands() * map.largest();
    return larger(kPackBytes, kSliceBytes + stripes + rounding) + kTailBytes;
  }

  std::byte* slice;
  std::byte* inbox;  // Free between crossings.
  std::byte* rows;
  std::byte* pack;
  std::byte* partials;  // The other islands', in a reduce-scatter. Free between crossings.
};

}  // namespace symmem::islands
