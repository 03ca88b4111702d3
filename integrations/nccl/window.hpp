#pragma once

#include <cstddef>
#include <vector>

#include <symmem/buffer.hpp>

#include "result.hpp"

namespace symmem::nccl {

/// What a `ncclWindow_t` stands for: a range on every rank, of any size.
struct Window {
  /// The address here of `count` bytes that start `offset` bytes into `rank`'s range.
  [[nodiscard]] std::byte* at(int rank, std::size_t offset, std::size_t count) const {
    require(rank >= 0 && rank < std::ssize(bytes), "peer ", rank, " is not one of ", bytes.size(),
            " ranks");
    require(offset <= bytes[rank] && count <= bytes[rank] - offset, count, " bytes at offset ",
            offset, " do not fit in rank ", rank, "'s window of ", bytes[rank]);
    return common.peer(rank).data() + offset;
  }

  /// As much of each range as the shortest has. Collectives use this part in place. Its mapping
  /// covers the ranks' whole allocations, and so the rest of each range too.
  Buffer common;
  std::vector<std::size_t> bytes;  ///< By rank.
};

}  // namespace symmem::nccl
