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

/// Gives whole pages of such a file back to the machine. They then read as zero. If Linux refuses,
/// they stay as they are.
void release_pages(const Descriptor& file, std::size_t offset, std::size_t bytes) noexcept;

/// Takes them again, as `create_memory_file` does.
void reserve_pages(const Descriptor& file, std::size_t offset, std::size_t bytes, int ranks);

}  // namespace symmem::os
