// What an NVIDIA GPU is and what it can do.

#include <algorithm>
#include <cstdint>
#include <string>

#include "backend/gpu/driver/driver_resources.hpp"
#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/shareable_handle.hpp"
#include "backend/gpu/driver/support.hpp"
#include "base/fail.hpp"

namespace symmem::gpu {
namespace {

std::string format_uuid(const CUuuid& uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "GPU";
  for (int index = 0; index < 16; ++index) {
    if (index == 0 || index == 4 || index == 6 || index == 8 || index == 10) text += '-';
    const auto byte = static_cast<std::uint8_t>(uuid.bytes[index]);
    text += kDigits[byte >> 4];
    text += kDigits[byte & 0xF];
  }
  return text;
}

int usable_processors(Gpu& gpu) {
  if (!gpu.probe(Feature::mps)) return gpu.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);

  // MPS sets a client's share when its context is made, and the device's attribute then shows it.
  // The context itself may be narrower still.
  const auto scope = gpu.enter();
  const int share = gpu.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  CUexecAffinityParam affinity{};
  gpu.driver().cuCtxGetExecAffinity.attempt(&affinity, CU_EXEC_AFFINITY_TYPE_SM_COUNT);
  const auto limit = static_cast<int>(affinity.param.smCount.val);
  return limit > 0 ? std::min(share, limit) : share;
}

// Fabric handles need a trial allocation: the device attribute is set even on machines where this
// user has no IMEX channel, and so cannot allocate such memory.
Support try_fabric(Gpu& gpu, std::mutex& mutex) {
  if (gpu.attribute(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED) == 0) {
    return no("the driver has no fabric handles for this GPU");
  }
  const std::scoped_lock lock(mutex);
  std::optional<Support>& known = gpu.vendor().fabric;
  if (known) return *known;
  try {
    const auto scope = gpu.enter();
    DriverResources trial(gpu);
    const Handle memory = trial.create_memory(memory_granularity(gpu), /*fabric=*/true);
    trial.import_handle(export_handle(gpu, memory, Path::fabric));
    return known.emplace(yes());
  } catch (const Error& error) {
    const Support verdict = no(concat("a trial allocation failed (", error.what(),
                                      "); fabric handles need an IMEX channel for this user"));
    if (error.code() == ErrorCode::unsupported) known = verdict;  // Others may be transient.
    return verdict;
  }
}

}  // namespace

CUuuid Gpu::find_uuid() const {
  CUuuid uuid{};
  driver_.cuDeviceGetUuid(&uuid, device_);
  return uuid;
}

void Gpu::add_vendor_properties(DeviceProperties& properties) {
  properties.architecture = concat("sm_", attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                                   attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  properties.uuid = format_uuid(uuid_);
  properties.processors = usable_processors(*this);
}

Support Gpu::probe(Feature feature) {
  const auto given = [&](CUdevice_attribute which, const char* otherwise) {
    return attribute(which) != 0 ? yes() : no(otherwise);
  };
  switch (feature) {
    case Feature::virtual_memory:
      return given(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                   "the driver has no virtual memory management for this GPU");
    case Feature::descriptor_handles:
      return given(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
                   "the driver cannot export this GPU's memory as a file descriptor");
    case Feature::fabric_handles: return try_fabric(*this, features_mutex_);
    case Feature::legacy_ipc:
      return given(CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED, "the driver has no IPC for this GPU");
    case Feature::multicast:
      return given(CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED,
                   "the driver reports no multicast, which needs sm_90 or later on an NVSwitch");
    case Feature::rdma:
      return given(probe(Feature::virtual_memory)
                       ? CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED
                       : CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED,
                   "the driver has no GPUDirect RDMA for this GPU");
    case Feature::dma_buf:
      return given(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED,
                   "the driver has no dma-buf export, which needs NVIDIA's open kernel modules");
    case Feature::managed_memory:
      return given(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, "this GPU has no managed memory");
    case Feature::stream_ordered_memory:
      return given(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
                   "the driver has no memory pools for this GPU");
    case Feature::host_registration:
      return given(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED,
                   "the driver cannot register host memory with this GPU");
    case Feature::mps:
      return given(CU_DEVICE_ATTRIBUTE_MPS_ENABLED,
                   "this process is not a client of an MPS server");
  }
  fail(ErrorCode::invalid_argument, "unknown feature ", static_cast<int>(feature));
}

}  // namespace symmem::gpu
