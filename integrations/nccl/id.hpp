#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include <nccl.h>

namespace symmem::nccl {

/// Names a set of ranks.
struct Id {
  std::array<std::uint64_t, 2> token;  // Random, or made of an address.
  std::uint64_t lineage;               // Tells the children of a communicator apart.

  static Id random();

  /// The same in all processes that give the same `NCCL_COMM_ID`, which is `host:port`.
  static Id from_address(std::string_view address);

  /// Throws unless `ncclGetUniqueId` made `id`, and on this machine.
  static Id unpack(const ncclUniqueId& id);
  [[nodiscard]] ncclUniqueId pack() const;

  /// The same on all ranks that give the same description.
  [[nodiscard]] Id child(std::string_view description) const;

  /// For `Group::from_job`.
  [[nodiscard]] std::string job() const;

  friend bool operator==(const Id&, const Id&) = default;
};

}  // namespace symmem::nccl
