#pragma once

#include <memory>

#include "bootstrap/descriptor_exchange.hpp"
#include "bootstrap/shared_health.hpp"
#include "bootstrap/team.hpp"

namespace symmem::bootstrap {

/// The team of ranks on one machine, threads or processes. In a round each rank posts a report on
/// its seat and reads all the others', so every rank sees for itself who is late.
std::unique_ptr<Team> make_local_team(SharedHealth& health,
                                      std::unique_ptr<DescriptorExchange> descriptors);

}  // namespace symmem::bootstrap
