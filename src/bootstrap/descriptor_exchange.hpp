#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "bootstrap/shared_health.hpp"
#include "os/descriptor.hpp"
#include "os/socket.hpp"

namespace symmem::bootstrap {

using SharedDescriptor = std::shared_ptr<const os::Descriptor>;

/// Carries what shared memory cannot: descriptors, from the ranks that have one to all ranks.
class DescriptorExchange {
 public:
  virtual ~DescriptorExchange() = default;

  /// Before this rank posts `round`.
  virtual void submit(std::uint64_t round, const SharedDescriptor& descriptor) = 0;

  /// After all have posted `round`, and before this rank posts the next: the descriptors of
  /// `senders`, in rank order. Empty if another rank failed to carry them, and says so next round.
  virtual std::vector<SharedDescriptor> collect(std::uint64_t round, const RankSet& senders) = 0;

  /// After all have posted the next round.
  virtual void finish() noexcept = 0;
};

/// For ranks in one process: `table`, which they share, has a place for each.
std::unique_ptr<DescriptorExchange> make_thread_exchange(
    std::shared_ptr<std::vector<SharedDescriptor>> table, int rank);

/// A star around rank 0. `links[peer]` is connected for every peer on rank 0, and for 0 on others.
std::unique_ptr<DescriptorExchange> make_socket_exchange(SharedHealth& health,
                                                         std::vector<os::Socket> links);

}  // namespace symmem::bootstrap
