// Ranks in a ring that starts at this one, so that they do not all begin on the same link.
#pragma once

#include <symmem/attributes.hpp>
#include <symmem/handle.hpp>

namespace symmem::device {

/// The rank `steps` after this one.
SYMMEM_HOST_DEVICE inline int rank_after(const GroupHandle& group, int steps) {
  const int rank = group.rank + steps;
  return rank < group.size ? rank : rank - group.size;
}

/// The inverse of `rank_after`.
SYMMEM_HOST_DEVICE inline int steps_to(const GroupHandle& group, int peer) {
  return peer >= group.rank ? peer - group.rank : peer + group.size - group.rank;
}

}  // namespace symmem::device
