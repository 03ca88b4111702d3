#pragma once

#include <memory>

#include "bootstrap/descriptor_exchange.hpp"
#include "bootstrap/shared_health.hpp"
#include "bootstrap/team.hpp"

namespace symmem::bootstrap {

/// The team of threads or processes on one machine. In each round a rank posts a report in its slot
/// and reads all the others', so every rank can tell which peers are late.
std::unique_ptr<Team> make_local_team(SharedHealth& health,
                                      std::unique_ptr<DescriptorExchange> descriptors);

}  // namespace symmem::bootstrap
