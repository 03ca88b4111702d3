#include "backend/gpu/nvidia/tripwire.hpp"

#include <cstdint>

#include "backend/gpu/monitor.hpp"
#include "base/immortal.hpp"
#include "base/weak_cache.hpp"

namespace symmem::gpu {

std::shared_ptr<Tripwire> Tripwire::of(Gpu& gpu) {
  return immortal<WeakCache<const Gpu*, Tripwire>>().get(
      &gpu, [&] { return std::make_shared<Tripwire>(gpu); });
}

Tripwire::Tripwire(Gpu& gpu)
    : resources_(gpu),
      granule_(memory_granularity(gpu)),
      failed_state_(resources_.create_memory(granule_, /*fabric=*/false)),
      sink_(resources_.create_memory(granule_, /*fabric=*/false)) {
  const CUdeviceptr address = resources_.reserve_and_map(granule_, granule_, failed_state_);
  gpu.run_now([&](CUstream stream) {
    gpu.driver().cuMemsetD32Async(address, kFailedAndTold, granule_ / sizeof(std::uint32_t),
                                  stream);
  });
}

void Tripwire::cover(CUdeviceptr begin, std::size_t bytes, CUdeviceptr state,
                     DriverResources& mappings) const {
  for (CUdeviceptr address = begin; address < begin + bytes; address += granule_) {
    mappings.map(address, granule_, address == state ? failed_state_ : sink_);
  }
}

}  // namespace symmem::gpu
