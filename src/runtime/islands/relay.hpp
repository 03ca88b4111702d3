#pragma once

#include <exception>
#include <mutex>
#include <optional>

#include "base/concat.hpp"
#include "bootstrap/shared_health.hpp"
#include "plan/island_map.hpp"
#include "runtime/group.hpp"

namespace symmem::islands {

/// Carries the first fault between a rank's two groups: the whole, whose health only this rank
/// sees, and its island, whose ranks all see each other's. Every member may be called from any
/// thread.
class Relay {
 public:
  Relay(const plan::IslandMap& map, bootstrap::SharedHealth& whole, runtime::Group& island)
      : map_(map), whole_(whole), island_(island) {}

  void poll() const;

  [[nodiscard]] const RankNames& names() const noexcept { return whole_.names(); }

  /// The whole group's collective that is in progress. Reports of the island's faults name it.
  void set_collective(const std::optional<plan::Signature>& signature) {
    const std::scoped_lock lock(mutex_);
    collective_ = signature;
  }

  /// The fault, if either group has one.
  [[nodiscard]] std::optional<Error> fault() const;

  /// Throws it, which counts as telling the program.
  void check() const;

  /// Runs `body`. What it throws fails both groups, under the name that `describe` gives, unless
  /// one has failed already. The first fault comes out.
  template <class Describe, class Body>
  void guard(const Describe& describe, const Body& body) const {
    try {
      body();
    } catch (const Error& error) {
      fail({error.code(), concat(describe(), ": ", error.what()), error.peer()});
    } catch (const std::exception& error) {
      fail({ErrorCode::system, concat(describe(), ": ", error.what())});
    }
  }

  /// Fails both groups, and throws the first fault.
  [[noreturn]] void fail(const bootstrap::Fault& fault) const;

 private:
  [[nodiscard]] bootstrap::Fault island_fault() const;

  const plan::IslandMap& map_;
  bootstrap::SharedHealth& whole_;
  runtime::Group& island_;
  mutable std::mutex mutex_;
  std::optional<plan::Signature> collective_;
};

}  // namespace symmem::islands
