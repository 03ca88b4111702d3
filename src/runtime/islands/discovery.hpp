#pragma once

#include <memory>

#include <symmem/network.hpp>

#include "runtime/group.hpp"
#include "runtime/group_config.hpp"

namespace symmem::islands {

/// Collective. Finds which of the network's ranks share memory, and makes their group: a plain one
/// if all do. Without `Network::exchange`, they must.
std::shared_ptr<runtime::Group> connect(const runtime::GroupConfig& config, Network network);

}  // namespace symmem::islands
