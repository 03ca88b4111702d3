// Finds the ranks' workspaces from a kernel. Not public.
#pragma once

#include <cstdint>

#include <symmem/device/detail/workspace.hpp>
#include <symmem/handle.hpp>

namespace symmem::detail {

__device__ inline Workspace& workspace(const GroupHandle& group) {
  return *reinterpret_cast<Workspace*>(group.internal.flags);
}

/// Only then does the group's state lie outside its workspace.
__device__ inline bool is_in_host_memory(const GroupHandle& group) {
  return group.internal.state != &workspace(group).state;
}

__device__ inline Workspace& workspace(const GroupHandle& group, int peer) {
  // `peers[peer]`, knowing that there is no offset and that a stride fits in 32 bits.
  const auto& [base, stride, table, offset] = group.internal.peers;
  const std::uint64_t flat =
      std::uint64_t{static_cast<unsigned>(peer)} * static_cast<unsigned>(stride);
  return *reinterpret_cast<Workspace*>(static_cast<unsigned>(stride) != 0 ? base + flat
                                                                          : table[peer]);
}

}  // namespace symmem::detail
