#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "bootstrap/team.hpp"

namespace symmem::backend {

class Scratch;
struct ScratchRequest;

/// The same number of bytes on every rank, mapped here.
struct Window {
  std::vector<std::byte*> peers;   // For the caller's own memory, `peers[rank]` is its address.
  std::byte* base = nullptr;       // If flat, rank `p`'s bytes are at `base + p * stride` too.
  std::size_t stride = 0;          // 0 unless flat.
  std::byte* multicast = nullptr;  // Null on all ranks or on none.
  // Keeps the memory and its mappings. Dropping it does not wait for queued work.
  std::shared_ptr<void> owner;
  std::weak_ptr<Scratch> scratch;  // Null unless the memory is the group's own. `owner` keeps it.
};

/// Tells allocations apart within this process, even when one reuses another's address.
using AllocationId = std::array<std::uint64_t, 2>;

/// Maps memory among the ranks of one group, in the way that they agreed on.
/// Collective members go through the team's phases, so they succeed or fail on all ranks.
class Mapper {
 public:
  virtual ~Mapper() = default;

  /// Collective. Every rank's memory is zeroed before any rank returns.
  virtual Window allocate(bootstrap::Team& team, std::size_t bytes, bool multicast) = 0;

  /// The same, for memory that the group can give back while it is suspended.
  virtual Window allocate_scratch(bootstrap::Team& team, const ScratchRequest& request) = 0;

  /// Local. Throws, with the reason, unless the range lies in one allocation that can be shared.
  virtual AllocationId identify(const void* data, std::size_t bytes) = 0;

  /// Collective. Reuses an existing mapping of the same allocations.
  virtual Window map(bootstrap::Team& team, void* data, std::size_t bytes, bool multicast) = 0;
};

}  // namespace symmem::backend
