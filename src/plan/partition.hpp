#pragma once

#include <cstddef>

#include <symmem/attributes.hpp>
#include <symmem/operand.hpp>

#include <symmem/arithmetic.hpp>

namespace symmem::plan {

/// Consecutive ranks: in practice everyone, the root alone, or nobody.
struct Ranks {
  int first = 0;
  int count = 0;

  [[nodiscard]] SYMMEM_HOST_DEVICE constexpr int end() const { return first + count; }
  [[nodiscard]] SYMMEM_HOST_DEVICE constexpr bool contains(int rank) const {
    return static_cast<unsigned>(rank - first) < static_cast<unsigned>(count);
  }
};

/// Gives each rank a range of `total` bytes.
struct Partition {
  std::size_t total = 0;
  std::size_t longest = 0;
  std::size_t stride = 0;               // From one rank's range to the next.
  const std::size_t* bounds = nullptr;  // For uneven ranges: where each starts, then `total`.

  /// Every rank gets all of it.
  static constexpr Partition whole(std::size_t bytes) { return {bytes, bytes, 0}; }

  /// Every rank gets `share` bytes of its own.
  static constexpr Partition equal(std::size_t share, int ranks) {
    return {share * static_cast<std::size_t>(ranks), share, share};
  }

  /// Nearly equal ranges that share no cache line. The last ones may be short or empty.
  static constexpr Partition balanced(std::size_t bytes, int ranks) {
    constexpr std::size_t kCacheLine = 128;
    const std::size_t share =
        round_up(divide_up(bytes, static_cast<std::size_t>(ranks)), kCacheLine);
    return {bytes, smaller(share, bytes), share};
  }

  /// `bounds` has `ranks + 1` entries and outlives the partition.
  static constexpr Partition uneven(const std::size_t* bounds, int ranks) {
    std::size_t longest = 0;
    for (int rank = 0; rank < ranks; ++rank) {
      longest = larger(longest, bounds[rank + 1] - bounds[rank]);
    }
    return {bounds[ranks], longest, 0, bounds};
  }

  SYMMEM_HOST_DEVICE constexpr Range operator[](int rank) const {
    if (bounds != nullptr) return {bounds[rank], bounds[rank + 1] - bounds[rank]};
    return Range{0, total}.part(static_cast<std::size_t>(rank) * stride, longest);
  }
};

}  // namespace symmem::plan
