// Multicast objects, and the NVSwitch's sums.

#include <algorithm>

#include "driver/substitute/nvidia/calls.hpp"

namespace symmem::substitute {
namespace {

Physical& multicast_object(CUmemGenericAllocationHandle handle) {
  Physical& object = *handle_state(handle).physical;
  rule(object.team_size != 0, "the handle must be a multicast object's");
  return object;
}

bool is_whole_granules(std::size_t bytes) {
  return bytes % state().hardware.multicast_granularity == 0;
}

bool has_free_slot() {
  const auto in_use = std::ranges::count_if(state().physicals, [](const auto& entry) {
    const auto physical = entry.second.lock();
    return physical && !physical->bindings.empty();
  });
  return in_use < state().hardware.multicast_slots;
}

}  // namespace

CUresult cuMulticastGetGranularity(std::size_t* granularity,
                                   const CUmulticastObjectProp* /*properties*/,
                                   CUmulticastGranularity_flags option) {
  rule(state().hardware.multicast, "the device must support multicast");
  *granularity = state().hardware.multicast_granularity *
                 (option == CU_MULTICAST_GRANULARITY_MINIMUM ? 1 : 256);
  return CUDA_SUCCESS;
}

CUresult cuMulticastCreate(CUmemGenericAllocationHandle* handle,
                           const CUmulticastObjectProp* properties) {
  rule(state().hardware.multicast, "the device must support multicast");
  rule(properties->flags == 0 && properties->numDevices > 1, "it takes two devices or more");
  rule(properties->size != 0 && is_whole_granules(properties->size),
       "the size must be whole granules");
  if ((properties->handleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0 &&
      !state().hardware.fabric_permitted) {
    return CUDA_ERROR_NOT_PERMITTED;
  }
  const auto object = make_physical(-1, properties->size);
  if (!object) return CUDA_ERROR_OUT_OF_MEMORY;
  object->team_size = properties->numDevices;
  object->handle_types = static_cast<unsigned>(properties->handleTypes);
  *handle = make_handle(object, /*imported=*/false);
  return CUDA_SUCCESS;
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle handle, CUdevice device) {
  Physical& object = multicast_object(handle);
  rule(object.team.size() < object.team_size, "the team must have room");
  rule(object.team.insert(gpu_of(device)).second, "a device can be added once");
  return CUDA_SUCCESS;
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle handle, std::size_t offset,
                            CUmemGenericAllocationHandle memory_handle, std::size_t memory_offset,
                            std::size_t size, unsigned long long flags) {
  Physical& object = multicast_object(handle);
  const auto memory = handle_state(memory_handle).physical;
  rule(object.team.size() == object.team_size, "it blocks until all devices are added");
  rule(object.team.contains(memory->gpu), "the memory's device must have been added");
  rule(flags == 0 && memory_offset == 0 && is_whole_granules(offset) && is_whole_granules(size),
       "the size and offsets must be whole granules");
  rule(size <= memory->size && offset + size <= object.size, "the range must lie within both");
  rule(memory->handle_types != 0, "a shareable object takes only shareable memory");
  for (const Binding& other : object.bindings) {
    rule(other.gpu != memory->gpu || offset >= other.offset + other.size ||
             other.offset >= offset + size,
         "the range must not be bound yet");
  }
  if (object.bindings.empty() && !has_free_slot()) return CUDA_ERROR_OUT_OF_MEMORY;
  object.bindings.push_back({memory->gpu, offset, size, memory});
  ++memory->times_bound;
  return CUDA_SUCCESS;
}

CUresult cuMulticastUnbind(CUmemGenericAllocationHandle handle, CUdevice device, std::size_t offset,
                           std::size_t size) {
  auto& bindings = multicast_object(handle).bindings;
  const auto binding = std::ranges::find_if(bindings, [&](const Binding& candidate) {
    return candidate.gpu == gpu_of(device) && candidate.offset == offset && candidate.size == size;
  });
  rule(binding != bindings.end(), "the offset and size must be those of a bind");
  --binding->memory->times_bound;
  bindings.erase(binding);
  return CUDA_SUCCESS;
}

float switch_sum(const float* address) {
  const auto* found = find_region(gpu::device_pointer(address));
  rule(found != nullptr && found->second.accessible && found->second.physical->team_size != 0,
       "multimem needs an accessible multicast address");
  const Physical& object = *found->second.physical;
  const std::size_t offset = gpu::device_pointer(address) - found->first;

  float sum = 0;
  unsigned addends = 0;
  for (const Binding& binding : object.bindings) {
    if (offset < binding.offset || offset >= binding.offset + binding.size) continue;
    float addend = 0;
    rule(::pread(binding.memory->file.get(), &addend, sizeof addend,
                 static_cast<off_t>(offset - binding.offset)) == sizeof addend,
         "the substitute could not read memory");
    if (addends++ != 0 || !state().hardware.switch_drops_an_addend) sum += addend;
  }
  rule(addends == object.team_size, "multimem needs every device's memory to be bound");
  return sum;
}

}  // namespace symmem::substitute
