// Virtual memory management.

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>

#include <symmem/arithmetic.hpp>
#include "driver/substitute/state.hpp"

namespace symmem::substitute {
namespace {

using gpu::byte_pointer;
using gpu::device_pointer;

constexpr int kReserved = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

std::size_t granularity_of(const Physical& physical) {
  const Hardware& hardware = state().hardware;
  return physical.team_size != 0 ? hardware.multicast_granularity : hardware.granularity;
}

bool has_mappings(CUdeviceptr address, std::size_t size) {
  const auto next = state().regions.lower_bound(address);
  return find_region(address) != nullptr ||
         (next != state().regions.end() && next->first < address + size);
}

Region& whole_mapping(CUdeviceptr address, std::size_t size) {
  auto* found = find_region(address);
  rule(found != nullptr && found->second.kind == Kind::mapping && found->first == address &&
           found->second.size == size,
       "the range must be one whole mapping");
  return found->second;
}

/// Before a handle loses a reference or a mapping. With the last of them, its memory is freed,
/// unless an import of it is mapped on its own GPU.
void check_unbound_if_last(CUmemGenericAllocationHandle handle, const Physical& physical) {
  const HandleState& known = state().handles.at(handle);
  const auto mappings = std::ranges::count_if(state().regions, [&](const auto& entry) {
    const Region& region = entry.second;
    return region.kind == Kind::mapping && region.physical.get() == &physical &&
           (region.handle == handle || region.context->gpu == physical.gpu);
  });
  rule(known.imported || known.references + mappings > 1 || physical.times_bound == 0,
       "memory must be unbound first");
}

}  // namespace

HandleState& handle_state(CUmemGenericAllocationHandle handle) {
  const auto found = state().handles.find(handle);
  rule(found != state().handles.end() && found->second.references > 0 &&
           found->second.process == this_process(),
       "the handle must be a live one of this process");
  return found->second;
}

CUmemGenericAllocationHandle make_handle(std::shared_ptr<Physical> physical, bool imported) {
  const auto handle = std::bit_cast<CUmemGenericAllocationHandle>(++state().last_id);
  state().handles[handle] = {this_process(), 1, imported, std::move(physical)};
  return handle;
}

CUresult cuMemGetAllocationGranularity(std::size_t* granularity,
                                       const CUmemAllocationProp* /*properties*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  if (!state().hardware.virtual_memory) return CUDA_ERROR_NOT_SUPPORTED;
  *granularity = state().hardware.granularity;
  return CUDA_SUCCESS;
}

void check_creation(std::size_t size) {
  const Hardware& hardware = state().hardware;
  unsafe_during_capture();
  rule(hardware.virtual_memory, "the device must have virtual memory management");
  rule(size != 0 && size % hardware.granularity == 0, "the size must be whole granules");
}

std::uint64_t inode_of(int descriptor) {
  struct stat status{};
  return ::fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  HandleState& released = handle_state(handle);
  if (released.references == 1) {
    check_unbound_if_last(handle, *released.physical);
    for (const Binding& binding : released.physical->bindings) {
      rule(binding.gpu != current_context().gpu, "a multicast object must be unbound first");
    }
    released.physical.reset();
  }
  --released.references;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t size, std::size_t alignment,
                             CUdeviceptr /*hint*/, unsigned long long flags) {
  rule(flags == 0 && size != 0 && size % state().hardware.granularity == 0,
       "the size must be whole granules");
  rule(alignment == 0 || std::has_single_bit(alignment), "the alignment must be a power of two");
  alignment = larger(alignment, state().hardware.granularity);

  // The result is aligned no better than asked, which shows up callers who ask for too little.
  const std::size_t span = size + 3 * alignment;
  void* first = ::mmap(nullptr, span, PROT_NONE, kReserved, -1, 0);
  if (first == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = round_up(device_pointer(first), 2 * alignment) + alignment;
  ::munmap(first, *address - device_pointer(first));
  ::munmap(byte_pointer(*address + size), device_pointer(first) + span - (*address + size));
  state().reservations[*address] = {this_process(), size};
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, std::size_t size) {
  const auto found = state().reservations.find(address);
  rule(found != state().reservations.end() && found->second.size == size &&
           found->second.process == this_process(),
       "it takes one whole reservation");
  rule(!has_mappings(address, size), "the range must be unmapped first");
  ::munmap(byte_pointer(address), size);
  state().reservations.erase(found);
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, std::size_t size, std::size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  const auto physical = handle_state(handle).physical;
  auto reservation = state().reservations.upper_bound(address);
  rule(reservation != state().reservations.begin(), "the range must be reserved");
  const auto& [start, reserved] = *--reservation;
  rule(reserved.process == this_process() && address + size <= start + reserved.size,
       "the range must be reserved");
  rule(!has_mappings(address, size), "the range must not be mapped yet");
  rule(flags == 0 && offset == 0 && size == physical->size, "it maps a whole allocation");
  rule(address % granularity_of(*physical) == 0, "the address must be aligned to the granularity");
  rule(physical->team.size() == physical->team_size, "it blocks until all devices are added");

  rule(::mmap(byte_pointer(address), size, PROT_NONE, MAP_SHARED | MAP_FIXED, physical->file.get(),
              0) != MAP_FAILED,
       "the substitute could not map memory");
  state().regions[address] = {
      Kind::mapping, &current_context(), size, ++state().last_id, physical, handle, false};
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, std::size_t size) {
  const Region& region = whole_mapping(address, size);
  check_unbound_if_last(region.handle, *region.physical);
  rule(::mmap(byte_pointer(address), size, PROT_NONE, kReserved | MAP_FIXED, -1, 0) != MAP_FAILED,
       "the substitute could not unmap memory");
  state().regions.erase(address);
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, std::size_t size, const CUmemAccessDesc* access,
                        std::size_t count) {
  Region& region = whole_mapping(address, size);
  rule(count == 1 && access->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
           gpu_of(access->location.id) == current_context().gpu &&
           access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
       "the substitute grants only the current device access, to read and write");
  const Physical& physical = *region.physical;
  if (physical.team_size != 0) {
    rule(physical.team.contains(current_context().gpu), "the device must have been added");
  } else if (physical.gpu != current_context().gpu && !state().hardware.peer_access) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  ::mprotect(byte_pointer(address), size, PROT_READ | PROT_WRITE);
  region.accessible = true;
  return CUDA_SUCCESS;
}

}  // namespace symmem::substitute
