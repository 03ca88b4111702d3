#pragma once

#include <exception>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "bootstrap/member.hpp"
#include "bootstrap/message.hpp"
#include "bootstrap/team.hpp"

namespace symmem::bootstrap {

/// One rank's part in a phase, whatever transport carries the reports. It runs the step, makes a
/// report of the result, and derives the phase's outcome from all ranks' reports.
class Phase {
 public:
  Phase(const Member& member, std::string_view name, const std::function<Payload()>& step);

  [[nodiscard]] const Message& report() const noexcept { return report_; }

  /// Throws what the step threw, if it did.
  void rethrow() const;

  /// Every rank's payload, without descriptors. Throws as `Team::gather` does.
  [[nodiscard]] std::vector<Payload> conclude(std::span<const Message> reports) const;

 private:
  void record_failure(ErrorCode code, std::string_view text);

  const Member& member_;
  Message report_;
  std::exception_ptr failure_;
};

}  // namespace symmem::bootstrap
