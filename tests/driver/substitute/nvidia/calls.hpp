// The substitute's calls, as cuda.h declares them.
#pragma once

#include "driver/substitute/nvidia/world.hpp"
#include "driver/substitute/state.hpp"

namespace symmem::substitute {

// NOLINTBEGIN(bugprone-macro-parentheses, readability-redundant-declaration)
#define SYMMEM_DECLARE(call) decltype(::call) call;
SYMMEM_DRIVER_CALLS(SYMMEM_DECLARE)
#undef SYMMEM_DECLARE
// NOLINTEND(bugprone-macro-parentheses, readability-redundant-declaration)

/// Null without NVML.
void* lookup_in_nvml(std::string_view name);

}  // namespace symmem::substitute
