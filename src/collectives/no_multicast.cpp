// For GPUs without multicast. No memory has such an address there, so no call takes these.

#include "collectives/exchange/gpu/protocols.hpp"
#include "collectives/reduction/gpu/protocols.hpp"
#include "collectives/rms_norm/gpu/protocols.hpp"

namespace symmem {

exchange::Protocol exchange::load_multicast(const gpu::Launcher& /*launcher*/,
                                            std::byte* /*staging*/) {
  return {};
}

reduction::Protocol reduction::load_multicast(const gpu::Launcher& /*launcher*/,
                                              std::byte* /*staging*/) {
  return {};
}

rms_norm::Protocol rms_norm::load_multicast(const gpu::Launcher& /*launcher*/,
                                            std::byte* /*staging*/) {
  return {};
}

}  // namespace symmem
