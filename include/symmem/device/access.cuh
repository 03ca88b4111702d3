// Accesses to global memory that C++ cannot express. They are weak, like plain ones.
#pragma once

#include <symmem/device/arch/ptx.cuh>

namespace symmem::device {

/// `load_if(wanted, address)` gives an unsigned word, or 0. It takes no branch, so a run of them is
/// in flight at once.
using detail::ptx::load_if;

/// `store_streaming(address, vector)` marks its line as the first to leave the caches.
using detail::ptx::store_streaming;

}  // namespace symmem::device
