#pragma once

#include <memory>
#include <optional>

#include "bootstrap/team.hpp"
#include "os/machine.hpp"
#include "runtime/group.hpp"
#include "status/trace.hpp"

namespace symmem::runtime {

/// Collective among `neighbours`, which are the group's ranks or those of this rank's island.
/// Shows the rank to `symmem top`, and returns its part in the trace, if there is one. Without an
/// `id` for the group, the neighbours agree on one.
std::shared_ptr<status::Trace> publish_status(const Group& group, bootstrap::Team& neighbours,
                                              std::optional<os::Token> id);

}  // namespace symmem::runtime
