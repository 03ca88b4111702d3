#pragma once

#include <cstddef>

#include <symmem/arithmetic.hpp>
#include <symmem/operand.hpp>

namespace symmem::reduction::bulk {

/// A block's tile in one round, cut into runs at the ends of a reduce-scatter's rows. Tiles divide
/// the rows of a slice as if they lay `pitch` apart.
template <bool kOneRow>
class Tile {
 public:
  struct Run {
    std::size_t row;
    Range columns;    // Within the slice.
    unsigned offset;  // Within the tile.
  };

  __device__ Tile(Range range, std::size_t rows, std::size_t pitch) : range_(range), pitch_(pitch) {
    if (!kOneRow && rows != 1 && range.bytes != 0) {
      first_row_ = range.offset / pitch;
      runs_ = static_cast<unsigned>((range.offset + range.bytes - 1) / pitch - first_row_ + 1);
    }
  }

  [[nodiscard]] __device__ unsigned runs() const { return runs_; }
  [[nodiscard]] __device__ std::size_t longest_run() const {
    return kOneRow ? range_.bytes : smaller(range_.bytes, pitch_);
  }

  [[nodiscard]] __device__ Run run(unsigned index, const Range& slice) const {
    const std::size_t row = kOneRow ? 0 : first_row_ + index;
    const std::size_t from = larger(range_.offset, row * pitch_);
    const auto offset = static_cast<unsigned>(from - range_.offset);
    return {row, Range{0, slice.bytes}.part(from - row * pitch_, range_.bytes - offset), offset};
  }

 private:
  Range range_;
  std::size_t pitch_;
  std::size_t first_row_ = 0;
  unsigned runs_ = 1;
};

}  // namespace symmem::reduction::bulk
