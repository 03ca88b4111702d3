// When one rank fails, its peers fail too, and often end sooner. So a rank tells `symmem run` that
// its error is another rank's doing.
#pragma once

#include <symmem/error.hpp>

#include "bootstrap/member.hpp"

namespace symmem::bootstrap {

/// Returns `error`, having first told the launcher if it blames another rank.
Error report_blame(const Member& member, Error error) noexcept;

}  // namespace symmem::bootstrap
