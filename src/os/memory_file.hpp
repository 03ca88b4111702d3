#pragma once

#include <cstddef>

#include "os/descriptor.hpp"

namespace symmem::os {

/// Throws `out_of_memory` unless the machine can spare `bytes`. Linux would grant them anyway, and
/// kill a process once they were touched. Small amounts are not checked.
void require_memory(std::size_t bytes);

/// Zeroed memory that has no name, so nothing outlives its users. Its pages are reserved and its
/// size is sealed, so no access within it raises SIGBUS. `ranks` processes may be doing this at
/// once. `label` is what /proc shows for it.
Descriptor create_memory_file(std::size_t bytes, int ranks = 1, const char* label = "symmem");

}  // namespace symmem::os
