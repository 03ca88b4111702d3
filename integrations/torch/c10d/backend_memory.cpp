// The tensors that FSDP and DDP ask a back end for.
#include <cstdint>
#include <limits>

#include <ATen/ops/empty.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <symmem/tuning.hpp>

#include "c10d/backend.hpp"
#include "c10d/registry.hpp"
#include "c10d/sequence.hpp"

namespace symmem::pytorch::distributed {

// Between machines each vote would cross the network, which also hides what a copy costs.
bool Backend::supportsTensorAlloc(c10::DeviceIndex /*device*/) {
  return !find(kHost)->spans_machines();
}

at::Tensor Backend::allocateTensor(long count, at::TensorOptions options) {
  const auto most =
      std::numeric_limits<long>::max() / static_cast<long>(options.dtype().itemsize());
  TORCH_CHECK_VALUE(count >= 0 && count <= most, "symmem: a tensor cannot have ", count,
                    " elements");
  c10::Device device = options.device();
  TORCH_CHECK_VALUE(device.is_cpu() || device.is_cuda(),
                    "symmem: a tensor must be on the CPU or a CUDA device, not on ", device);
  if (count == 0) return at::empty({0}, options);
  if (device.is_cuda()) {
    const c10::impl::VirtualGuardImpl cuda(c10::kCUDA);
    if (!device.has_index()) device = cuda.getDevice();
    // A graph's memory must come from the graph's own pool.
    if (capture_of(cuda.getStream(device)) != 0) return at::empty({count}, options);
  }
  return for_the_program([&] {
    const Shared owner = communicator(device);
    TORCH_CHECK_VALUE(device.is_cpu() || owner->device() == device,
                      "symmem: this process group is on ", owner->device(), ", not on ", device);
    if (device.is_cuda() && is_over_pcie(topology_of(owner->groups().collectives)))
      return at::empty({count}, options);  // No call would use it in place.
    return pool_->allocate(count, options, *find(kHost), *owner, patience());
  });
}

std::unordered_map<std::string, std::uint64_t> Backend::getMemoryStats() {
  fork_guard_.require_here();
  std::uint64_t suspendable = 0;
  std::uint64_t kept = 0;
  for (const Shared& communicator : communicators()) {
    for (const Group& group : communicator->gpu_groups()) {
      const MemoryUsage usage = group.memory_usage();
      suspendable += usage.suspendable;
      kept += usage.persistent + usage.buffers;
    }
  }
  const Pool::Usage pool = pool_->usage();
  // The first four are of the GPU, and as the NCCL back end has them.
  return {{"suspend", suspendable},
          {"suspended", suspended_ ? 1 : 0},
          {"persist", kept},
          {"total", suspendable + kept},
          {"pool_reserved", pool.reserved},
          {"pool_in_use", pool.in_use}};
}

}  // namespace symmem::pytorch::distributed
