// Accesses to global memory that C++ cannot express. They are weak, like plain ones.
#pragma once

#include <symmem/device/arch/isa.cuh>

namespace symmem::device {

/// `load_if(wanted, address)` gives an unsigned word, or 0. It takes no branch, so a run of them is
/// in flight at once.
using detail::isa::load_if;

/// `load_streaming(address)` and `store_streaming(address, vector)` mark their line as the first to
/// leave the caches.
using detail::isa::load_streaming;
using detail::isa::store_streaming;

}  // namespace symmem::device
