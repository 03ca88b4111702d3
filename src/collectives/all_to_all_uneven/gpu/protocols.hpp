#pragma once

#include <cstddef>

#include "backend/gpu/launcher.hpp"
#include "collectives/all_to_all_uneven/form.hpp"

namespace symmem::all_to_all_uneven {

using Protocol = gpu::Protocol<UnevenExchange>;

/// Loads the kernel, and returns what launches it. A call goes in packets if no piece on any rank
/// has more than `packet_limit` bytes.
Protocol load_protocol(const gpu::Launcher& launcher, std::size_t packet_limit);

}  // namespace symmem::all_to_all_uneven
