#pragma once

#include <cstddef>

#include "bench/testbed.hpp"

namespace symmem::cli {

/// Collective. The bytes that a new group takes on each rank once it has made the testbed's current
/// call on `count` elements: GPU memory, or on the host resident shared memory. Operands do not
/// count. Nor does what a process pays once, such as kernel code, if `testbed` has made the call.
std::size_t measure_footprint(Testbed& testbed, std::size_t count, Selection selection);

}  // namespace symmem::cli
