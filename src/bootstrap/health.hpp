#pragma once

#include <atomic>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include <symmem/error.hpp>
#include <symmem/limits.hpp>

#include "base/rank_names.hpp"
#include "os/doorbell.hpp"

namespace symmem::bootstrap {

using RankSet = std::bitset<kMaxHostRanks>;

/// Why a group failed, as the rank that noticed saw it.
struct Fault {
  ErrorCode code;
  std::string message;           // The call and the cause. `Health` adds the group and the ranks.
  std::optional<int> peer = {};  // The rank to blame.
  RankSet absent = {};           // Ranks that had not arrived; `shrink` does not wait for them.
};

/// What the ranks of a group know of each other: who is still there, and the first fault.
/// Every member may be called from any thread.
class Health {
 public:
  virtual ~Health() = default;

  /// Cheap enough for a spin loop: it is one load.
  [[nodiscard]] bool failed() const noexcept {
    return failed_.load(std::memory_order_acquire) != 0;
  }

  /// Whether `rank` has died or left. If so, all that it ever stored is visible.
  [[nodiscard]] virtual bool gone(int rank) noexcept = 0;

  /// Publishes `fault` unless the group has failed already, and wakes all sleepers.
  /// Returns `error()`.
  virtual Error fail(const Fault& fault) = 0;

  /// The first fault, worded for this rank. `mismatch`, `timeout` and `peer_lost` read the same
  /// everywhere; any other code is `aborted` on all ranks but the one that published it.
  [[nodiscard]] virtual std::optional<Error> error() const = 0;

  /// The doorbell on which `rank` sleeps while it waits for one peer. A fault rings it too.
  [[nodiscard]] virtual os::Doorbell& doorbell(int rank) noexcept = 0;

  /// The doorbell on which ranks sleep while they wait for all peers. A fault rings it too.
  [[nodiscard]] virtual os::Doorbell& common_doorbell() noexcept = 0;

  /// What a fault's message calls the ranks.
  [[nodiscard]] const RankNames& names() const noexcept { return names_; }

 protected:
  explicit Health(const std::atomic<std::uint32_t>& failed, RankNames names = {})
      : failed_(failed), names_(std::move(names)) {}

 private:
  const std::atomic<std::uint32_t>& failed_;
  RankNames names_;
};

}  // namespace symmem::bootstrap
