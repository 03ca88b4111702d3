// What only NVIDIA's driver has. `Gpu::probe` refuses multicast and dma-bufs before they get here.

#include "backend/gpu/driver/multicast.hpp"
#include "backend/gpu/nvtx_range.hpp"
#include "base/fail.hpp"

namespace symmem::gpu {

std::size_t find_multicast_granularity(Gpu& /*gpu*/, const SharingMode& /*mode*/) { return 0; }

std::unique_ptr<Multicast> make_multicast(Gpu& /*gpu*/, bootstrap::Team& /*team*/,
                                          const SharingMode& /*mode*/, const Settings& /*settings*/,
                                          const MulticastRequest& /*request*/) {
  return nullptr;
}

int Gpu::make_dma_buf(const void* /*data*/, std::size_t /*bytes*/) {
  fail(ErrorCode::unsupported, probe(Feature::dma_buf).reason);
}

NvtxRange::NvtxRange(const plan::Signature& /*signature*/) {}
NvtxRange::~NvtxRange() {}  // NOLINT(modernize-use-equals-default): NVIDIA's does something.

}  // namespace symmem::gpu
