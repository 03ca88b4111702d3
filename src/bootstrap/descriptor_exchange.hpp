#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "bootstrap/shared_health.hpp"
#include "os/descriptor.hpp"
#include "os/socket.hpp"

namespace symmem::bootstrap {

using SharedDescriptor = std::shared_ptr<const os::Descriptor>;

/// Passes file descriptors, which shared memory cannot carry, from the ranks that have one to all
/// ranks.
class DescriptorExchange {
 public:
  virtual ~DescriptorExchange() = default;

  /// Call it before this rank posts `round`.
  virtual void submit(std::uint64_t round, const SharedDescriptor& descriptor) = 0;

  /// Returns the descriptors of `senders`, in rank order. Call it after all ranks have posted
  /// `round`, and before this rank posts the next. The result is empty if another rank failed to
  /// pass them on, which that rank reports in the next round.
  virtual std::vector<SharedDescriptor> collect(std::uint64_t round, const RankSet& senders) = 0;

  /// Drops this rank's descriptor. Call it after all ranks have posted the next round.
  virtual void finish() noexcept = 0;
};

/// For ranks in one process. They share `table`, which has an entry for each rank.
std::unique_ptr<DescriptorExchange> make_thread_exchange(
    std::shared_ptr<std::vector<SharedDescriptor>> table, int rank);

/// For ranks in several processes; rank 0 relays all descriptors. `links[peer]` is connected for
/// every peer on rank 0, and for peer 0 on the other ranks.
std::unique_ptr<DescriptorExchange> make_socket_exchange(SharedHealth& health,
                                                         std::vector<os::Socket> links);

}  // namespace symmem::bootstrap
