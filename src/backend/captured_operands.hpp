// The back end's half of `CaptureScope`.
#pragma once

#include <cstddef>
#include <span>

#include <symmem/capture.hpp>
#include <symmem/handle.hpp>
#include <symmem/operand.hpp>

#include "backend/call.hpp"
#include "backend/window.hpp"
#include "bootstrap/health.hpp"
#include "bootstrap/team.hpp"

namespace symmem::backend {

/// The ordinary operands of one group's captured calls. `share` and `abandon` each end a scope, and
/// the next begins at once.
class CapturedOperands {
 public:
  virtual ~CapturedOperands() = default;

  /// Local. Takes all the operands of a call whose kernel negotiates them, in the same order on
  /// every rank. `offered` has the bytes of each that peers could safely use in place, or 0. If a
  /// graph is capturing the call, the ordinary ones among those become operands that `share` can
  /// make symmetric.
  virtual void record(const Call& call, std::span<Operand> operands,
                      std::span<const std::size_t> offered) = 0;

  /// Local. As `CaptureScope::add_heap`.
  virtual void add_heap(const void* data, std::size_t bytes) = 0;

  /// Collective. Fails `health` if it leaves the ranks at odds over an operand.
  virtual CaptureReport share(bootstrap::Team& team, bootstrap::Health& health,
                              const GroupHandle& group) = 0;

  /// Takes the place of `share` on this rank, and makes the peers' throw `aborted`.
  virtual void abandon(bootstrap::Team& team) = 0;
};

/// The mapper of a device that has graphs.
class GraphMapper : public Mapper {
 public:
  virtual CapturedOperands& captured_operands() noexcept = 0;
};

}  // namespace symmem::backend
