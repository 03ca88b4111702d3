// Work on a rank's own memory, for collectives whose data also crosses a network.
#pragma once

#include <cstddef>
#include <functional>

#include <symmem/data_type.hpp>
#include <symmem/options.hpp>
#include <symmem/stream.hpp>

#include "plan/partition.hpp"

namespace symmem::backend {

/// Folds partial results in order, into this rank's own. Each is aligned and padded to 16 bytes.
struct LocalFold {
  std::byte* own;
  const std::byte* others;  // `stride` apart.
  std::size_t stride;
  std::size_t bytes;
  int count;      // Of all partial results.
  int own_index;  // Among them.
  int divisor;    // Of `avg`.
  DataType type;
  ReduceOp op;

  [[nodiscard]] SYMMEM_HOST_DEVICE const std::byte* source(int index) const {
    if (index == own_index) return own;
    return others + static_cast<std::size_t>(index < own_index ? index : index - 1) * stride;
  }
};

/// Copies `part` of what rows of `width` bytes, `pitch` apart, would be if they lay back to back.
struct RowCopy {
  std::byte* to;
  const std::byte* from;
  std::size_t width;
  std::size_t pitch;
  Range part;
};

/// Between fp32 and fp16 or fp8. It rounds as a reduction's result is rounded.
struct Conversion {
  std::byte* to;
  const std::byte* from;
  std::size_t count;
  DataType narrow_type;
  bool widens;
};

struct LocalWork {
  std::function<void(const LocalFold&, StreamView)> fold;
  std::function<void(const RowCopy&, StreamView)> copy_rows;
  std::function<void(const Conversion&, StreamView)> convert;
};

}  // namespace symmem::backend
