// HIP's rules for memory, where they are not CUDA's.

#include <unistd.h>

#include <cstdint>
#include <cstring>

#include "driver/substitute/amd/calls.hpp"

namespace symmem::substitute::hip {
namespace {

using gpu::byte_pointer;
using gpu::device_pointer;

bool has_rocm_7_1() { return runtime_version() >= gpu::hip_version(7, 1); }

/// Null unless this process has memory there.
Region* region_at(const void* address) {
  auto* found = find_region(device_pointer(address));
  return found != nullptr ? &found->second : nullptr;
}

}  // namespace

hipError_t hipExtMallocWithFlags(CUdeviceptr* address, std::size_t size, unsigned flags) {
  const hipError_t result = cuMemAlloc(address, size);
  if (result == hipSuccess)
    region_at(byte_pointer(*address))->physical->uncached = flags == hipDeviceMallocUncached;
  return result;
}

hipError_t cuMemFreeAsync(void* address, hipStream_t stream) {
  const Region* region = region_at(address);
  rule(region != nullptr && region->kind == Kind::pool,
       "outside a pool it is as hipFree, and waits");
  return substitute::cuMemFreeAsync(device_pointer(address), stream);
}

hipError_t hipMemcpyAsync(void* to, const void* from, std::size_t bytes, hipMemcpyKind kind,
                          hipStream_t stream) {
  rule(kind == hipMemcpyDefault, "either side may be any memory");
  return cuMemcpyAsync(device_pointer(to), device_pointer(from), bytes, stream);
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* address) {
  *attributes = {};
  attributes->type = hipMemoryTypeUnregistered;
  attributes->device = hipInvalidDeviceId;
  const Region* region = region_at(address);
  if (region == nullptr) return hipSuccess;
  const bool host = region->kind == Kind::pinned || region->kind == Kind::registered;
  attributes->isManaged = region->kind == Kind::managed ? 1 : 0;
  attributes->type = host ? hipMemoryTypeHost : hipMemoryTypeDevice;
  if (attributes->isManaged != 0) attributes->type = hipMemoryTypeManaged;
  attributes->device = ordinal_of(region->context->gpu);
  return hipSuccess;
}

hipError_t hipPointerGetAttribute(void* value, hipPointer_attribute attribute, void* address) {
  rule(attribute == HIP_POINTER_ATTRIBUTE_BUFFER_ID, "the substitute does not know this attribute");
  const Region* region = region_at(address);
  if (region == nullptr) return hipErrorInvalidValue;
  const auto id = static_cast<std::uint32_t>(region->id);
  std::memcpy(value, &id, sizeof id);
  return hipSuccess;
}

hipError_t cuMemGetAddressRange(void** base, std::size_t* size, void* address) {
  CUdeviceptr start = 0;
  const hipError_t result = substitute::cuMemGetAddressRange(&start, size, device_pointer(address));
  if (result == hipSuccess)
    *base = region_at(address)->kind == Kind::registered ? nullptr : byte_pointer(start);
  return result;
}

hipError_t cuMemCreate(hipMemGenericAllocationHandle_t* handle, std::size_t size,
                       const hipMemAllocationProp* properties, unsigned long long flags) {
  constexpr int kUncached = 0x4000'0000;
  const bool uncached = properties->type == kUncached;
  check_creation(size);
  rule(properties->type == hipMemAllocationTypePinned || (uncached && has_rocm_7_1()),
       "it makes pinned memory, and from ROCm 7.1 uncached memory");
  rule(flags == 0 && properties->requestedHandleType == hipMemHandleTypePosixFileDescriptor,
       "its only handles are descriptors");
  rule(properties->location.type == hipMemLocationTypeDevice &&
           gpu_of(properties->location.id) == current_context().gpu,
       "it allocates on the current device, whatever the location says");

  const auto physical = make_physical(current_context().gpu, size);
  if (!physical) return hipErrorOutOfMemory;
  physical->uncached = uncached;
  *handle = make_handle(physical, /*imported=*/false);
  return hipSuccess;
}

hipError_t cuMemExportToShareableHandle(void* shareable, hipMemGenericAllocationHandle_t handle,
                                        hipMemAllocationHandleType type, unsigned long long flags) {
  Physical& physical = *handle_state(handle).physical;
  rule(flags == 0 && type == hipMemHandleTypePosixFileDescriptor, "it exports a descriptor");
  rule(physical.times_exported++ == 0, "an allocation must be exported only once");
  *static_cast<int*>(shareable) = ::dup(physical.file.get());
  return hipSuccess;
}

hipError_t cuMemImportFromShareableHandle(hipMemGenericAllocationHandle_t* handle, void* shareable,
                                          hipMemAllocationHandleType type) {
  constexpr CUdeviceptr kPastAnyDescriptor = 1 << 24;
  const bool by_value = device_pointer(shareable) < kPastAnyDescriptor;
  rule(type == hipMemHandleTypePosixFileDescriptor, "it imports a descriptor");
  rule(by_value == has_rocm_7_1(),
       "it takes a pointer to the descriptor up to ROCm 7.0, and its value from 7.1");
  const int descriptor =
      by_value ? static_cast<int>(device_pointer(shareable)) : *static_cast<int*>(shareable);
  const auto physical = state().physicals[inode_of(descriptor)].lock();
  rule(physical != nullptr, "it takes an open descriptor of exported memory");
  *handle = make_handle(physical, /*imported=*/true);
  handle_state(*handle).descriptor = descriptor;
  return hipSuccess;
}

hipError_t cuMemSetAccess(void* address, std::size_t size, const hipMemAccessDesc* access,
                          std::size_t count) {
  if (const Region* region = region_at(address); region != nullptr && region->handle != nullptr) {
    const HandleState& mapped = state().handles.at(region->handle);
    rule(!mapped.imported || inode_of(mapped.descriptor) == region->physical->inode,
         "the descriptor must stay open until access is set");
  }
  return substitute::cuMemSetAccess(device_pointer(address), size, access, count);
}

hipError_t hipMemGetAccess(unsigned long long* flags, const hipMemLocation* location,
                           void* address) {
  const Region* region = region_at(address);
  if (region == nullptr || region->kind != Kind::mapping) return hipErrorInvalidValue;
  const bool granted = region->accessible && region->context->gpu == gpu_of(location->id);
  *flags = granted ? hipMemAccessFlagsProtReadWrite : hipMemAccessFlagsProtNone;
  return hipSuccess;
}

hipError_t cuMemUnmap(void* address, std::size_t size) {
  may_wait_for_the_device();
  return substitute::cuMemUnmap(device_pointer(address), size);
}

}  // namespace symmem::substitute::hip
