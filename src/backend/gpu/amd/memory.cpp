// Memory on HIP's virtual memory management, and the descriptors that carry it to other ranks.
//
// Only memory that symmem has created is shared this way. The program's own would need
// `hipMemRetainAllocationHandle`, which adds a reference in some versions and not in others.

#include <atomic>
#include <cstdint>
#include <mutex>

#include "backend/gpu/driver/driver_resources.hpp"
#include "backend/gpu/driver/shared_allocation.hpp"
#include "base/fail.hpp"

namespace symmem::gpu {

struct CreatedMemory {
  Handle handle = nullptr;
  std::size_t bytes = 0;
  std::uint64_t number = 0;  // Never used again in this process, unlike the handle.

  // Under HIP an allocation must be exported only once, so it keeps its descriptor.
  std::mutex mutex;
  std::shared_ptr<const os::Descriptor> descriptor;
};

namespace {

/// It brings uncached virtual memory, and takes a descriptor as CUDA does.
constexpr int kRocm71 = hip_version(7, 1);

/// `hipMemAllocationTypeUncached`, which earlier headers lack.
constexpr auto kUncached = static_cast<hipMemAllocationType>(0x4000'0000);

hipMemAllocationProp memory_properties(const Gpu& gpu, Contents contents) {
  hipMemAllocationProp properties{};
  properties.type = contents == Contents::flags ? kUncached : hipMemAllocationTypePinned;
  properties.requestedHandleType = hipMemHandleTypePosixFileDescriptor;
  properties.location = {hipMemLocationTypeDevice, gpu.ordinal()};
  return properties;
}

}  // namespace

bool virtual_memory_holds_flags(const Driver& driver) { return driver.version >= kRocm71; }

std::size_t memory_granularity(Gpu& gpu) {
  const hipMemAllocationProp properties = memory_properties(gpu, Contents::data);
  std::size_t granularity = 0;
  gpu.driver().cuMemGetAllocationGranularity(&granularity, &properties,
                                             hipMemAllocationGranularityRecommended);
  return granularity;
}

CUdeviceptr DriverResources::acquire_plain(std::size_t bytes, Contents contents) {
  CUdeviceptr address = 0;
  acquire(driver_.hipExtMallocWithFlags, &address, bytes,
          contents == Contents::flags ? hipDeviceMallocUncached : hipDeviceMallocDefault);
  return address;
}

Handle DriverResources::create_memory(std::size_t bytes, bool /*fabric*/, Contents contents) {
  static std::atomic<std::uint64_t> last_number = 0;
  const hipMemAllocationProp properties = memory_properties(gpu_, contents);
  const auto memory = std::make_shared<CreatedMemory>();
  acquire(driver_.cuMemCreate, &memory->handle, bytes, &properties, 0);
  undo_when_idle(bytes, driver_.cuMemRelease, memory->handle);
  memory->bytes = bytes;
  memory->number = ++last_number;
  gpu_.vendor().created.insert(memory->handle, memory);
  keep(memory);
  return memory->handle;
}

Handle DriverResources::import_handle(const ShareableHandle& shareable) {
  if (!shareable.descriptor) fail(ErrorCode::system, "a peer's descriptor did not arrive");
  // Up to ROCm 7.0 a descriptor is passed by address, and from 7.1 by value. The wrong one crashes.
  int descriptor = shareable.descriptor->get();
  void* os_handle = &descriptor;
  if (driver_.version >= kRocm71) os_handle = byte_pointer(descriptor);
  Handle handle = nullptr;
  acquire(driver_.cuMemImportFromShareableHandle, &handle, os_handle,
          hipMemHandleTypePosixFileDescriptor);
  undo_with(driver_.cuMemRelease, handle);
  return handle;
}

void DriverResources::map(CUdeviceptr address, std::size_t bytes, Handle handle) {
  const std::shared_ptr<CreatedMemory> own = gpu_.vendor().created.find(handle);
  acquire(driver_.cuMemMap, address, bytes, 0, handle, 0);
  undo_when_idle(own ? 0 : bytes, driver_.cuMemUnmap, address, bytes);
  const hipMemAccessDesc access{{hipMemLocationTypeDevice, gpu_.ordinal()},
                                hipMemAccessFlagsProtReadWrite};
  acquire(driver_.cuMemSetAccess, address, bytes, &access, 1);
  if (!own) return;
  const auto mapping = std::make_shared<std::shared_ptr<CreatedMemory>>(own);
  gpu_.vendor().mapped.insert(address, mapping);
  keep(mapping);
}

ShareableHandle export_handle(Gpu& gpu, Handle handle, Path path) {
  const std::shared_ptr<CreatedMemory> memory = gpu.vendor().created.find(handle);
  require(memory != nullptr, "the memory was freed while it was being shared");
  const std::scoped_lock lock(memory->mutex);
  if (!memory->descriptor) {
    int number = -1;
    gpu.driver().cuMemExportToShareableHandle(&number, handle, hipMemHandleTypePosixFileDescriptor,
                                              0);
    memory->descriptor = std::make_shared<os::Descriptor>(adopt_descriptor(number));
  }
  return {.path = path, .descriptor = memory->descriptor};
}

void identify_virtual_memory(Gpu& gpu, BorrowedHandles& /*handles*/, const SharingMode& /*mode*/,
                             const PointerAttributes& pointer, SharedAllocation& allocation) {
  require_memory_on(gpu, pointer.ordinal);
  const auto mapping = gpu.vendor().mapped.find(allocation.address);
  if (!mapping || (*mapping)->bytes != allocation.size) {
    refuse_to_share("under HIP, virtual memory can be shared only if symmem allocated it");
  }
  allocation.handle = (*mapping)->handle;
  allocation.path = Path::descriptor;
  allocation.id = {(*mapping)->number, 0};  // That of legacy memory ends in its address.
}

}  // namespace symmem::gpu
