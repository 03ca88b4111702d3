#pragma once

#include <string>
#include <utility>

#include <symmem/device.hpp>

namespace symmem::gpu {

inline Support yes() { return {.available = true, .reason = {}}; }
inline Support no(std::string reason) { return {.available = false, .reason = std::move(reason)}; }

}  // namespace symmem::gpu
