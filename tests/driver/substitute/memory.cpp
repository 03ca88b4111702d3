// Allocations other than by virtual memory management, legacy IPC, and questions about addresses.

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "driver/substitute/state.hpp"

namespace symmem::substitute {
namespace {

using gpu::byte_pointer;
using gpu::device_pointer;

CUdeviceptr add_region(Kind kind, const std::shared_ptr<Physical>& physical) {
  CUctx_st& context = current_context();
  const CUdeviceptr address = device_pointer(
      ::mmap(nullptr, physical->size, PROT_READ | PROT_WRITE, MAP_SHARED, physical->file.get(), 0));
  state().regions[address] = {kind, &context, physical->size, ++state().last_id, physical};
  return address;
}

CUresult allocate(CUdeviceptr* address, std::size_t size, Kind kind) {
  rule(size != 0, "the size must not be 0");
  if (kind != Kind::pool) unsafe_during_capture();
  const auto physical = make_physical(kind == Kind::pinned ? -1 : current_context().gpu, size);
  if (!physical) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = add_region(kind, physical);
  return CUDA_SUCCESS;
}

CUresult remove_region(CUdeviceptr address, std::initializer_list<Kind> kinds) {
  current_context();
  const auto* found = find_region(address);
  rule(found != nullptr && found->first == address &&
           std::ranges::count(kinds, found->second.kind) != 0,
       "it takes the address that the matching call gave");
  if (found->second.kind != Kind::registered) ::munmap(byte_pointer(address), found->second.size);
  state().regions.erase(address);
  return CUDA_SUCCESS;
}

}  // namespace

std::shared_ptr<Physical> make_physical(int gpu, std::size_t size) {
  std::erase_if(state().physicals, [](const auto& entry) { return entry.second.expired(); });
  std::size_t used = size;
  for (const auto& [inode, weak] : state().physicals) {
    if (const auto other = weak.lock(); other->gpu == gpu) used += other->size;
  }
  if (used > state().hardware.memory_bytes) return nullptr;

  auto physical = std::make_shared<Physical>();
  physical->file = os::Descriptor(::memfd_create("substitute", MFD_CLOEXEC));
  const std::vector<std::byte> poison(std::min<std::size_t>(size, 256 << 10), kPoison);
  struct stat status{};
  rule(::ftruncate(physical->file.get(), static_cast<off_t>(size)) == 0 &&
           ::pwrite(physical->file.get(), poison.data(), poison.size(), 0) == std::ssize(poison) &&
           ::fstat(physical->file.get(), &status) == 0,
       "the substitute could not get memory");
  physical->inode = status.st_ino;
  physical->size = size;
  physical->gpu = gpu;
  physical->process = this_process();
  state().physicals[physical->inode] = physical;
  return physical;
}

std::pair<const CUdeviceptr, Region>* find_region(CUdeviceptr address) {
  auto after = state().regions.upper_bound(address);
  if (after == state().regions.begin()) return nullptr;
  auto& entry = *--after;
  const bool inside = address - entry.first < entry.second.size;
  return inside && entry.second.context->process == this_process() ? &entry : nullptr;
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  return allocate(address, size, Kind::device);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, std::size_t size, unsigned flags) {
  rule(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, "it takes an attach flag");
  return allocate(address, size, Kind::managed);
}

CUresult cuMemFree(CUdeviceptr address) {
  may_wait_for_the_device();
  return remove_region(address, {Kind::device, Kind::managed, Kind::pool});
}

CUresult cuMemAllocAsync(CUdeviceptr* address, std::size_t size, CUstream /*stream*/) {
  return allocate(address, size, Kind::pool);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  rule(stream == nullptr || !stream->destroyed, "the stream must be alive");
  rule(stream == nullptr || !stream->capturer, "a graph can free only its own allocations");
  return remove_region(address, {Kind::pool, Kind::device});
}

CUresult cuMemHostAlloc(void** data, std::size_t size, unsigned /*flags*/) {
  CUdeviceptr address = 0;
  const CUresult result = allocate(&address, size, Kind::pinned);
  *data = byte_pointer(address);
  return result;
}

CUresult cuMemFreeHost(void* data) {
  may_wait_for_the_device();
  return remove_region(device_pointer(data), {Kind::pinned});
}

CUresult cuMemHostRegister(void* data, std::size_t size, unsigned /*flags*/) {
  unsafe_during_capture();
  rule(data != nullptr && size != 0, "the range must not be empty");
  if (find_region(device_pointer(data)) != nullptr)
    return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  state().regions[device_pointer(data)] = {Kind::registered, &current_context(), size,
                                           ++state().last_id};
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* data) {
  may_wait_for_the_device();
  return remove_region(device_pointer(data), {Kind::registered});
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* data, unsigned flags) {
  rule(flags == 0 && find_region(device_pointer(data)) != nullptr, "it takes page-locked memory");
  *address = device_pointer(data);
  return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, std::size_t* size, CUdeviceptr address) {
  current_context();
  const auto* found = find_region(address);
  if (found == nullptr) return CUDA_ERROR_NOT_FOUND;
  *base = found->first;
  *size = found->second.size;
  return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  const auto* found = find_region(address);
  rule(found != nullptr && found->first == address && found->second.kind == Kind::device,
       "it takes the base of a cuMemAlloc allocation");
  std::memcpy(handle, &found->second.physical->inode, sizeof(std::uint64_t));
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  std::uint64_t inode = 0;
  std::memcpy(&inode, &handle, sizeof inode);
  const auto physical = state().physicals[inode].lock();
  rule(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, "it takes the flag for lazy peer access");
  rule(physical != nullptr, "the allocation must be alive");
  rule(physical->process != this_process(), "a process cannot open its own handle");
  rule(state().processes[physical->process].machine == state().processes[this_process()].machine,
       "an IPC handle cannot leave its machine");
  if (physical->gpu != current_context().gpu && !state().hardware.peer_access) {
    return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  }
  *address = add_region(Kind::ipc, physical);
  return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  may_wait_for_the_device();
  return remove_region(address, {Kind::ipc});
}

}  // namespace symmem::substitute
