// CUDA's own ways to create, share and ask about memory.

#include <unistd.h>

#include <bit>
#include <cstring>

#include "driver/substitute/nvidia/calls.hpp"

namespace symmem::substitute {
namespace {

using gpu::device_pointer;

std::uint64_t attribute_of(CUpointer_attribute attribute, CUdeviceptr address, CUdeviceptr start,
                           const Region& region) {
  const bool host = region.kind == Kind::pinned || region.kind == Kind::registered;
  const CUctx_st& here = current_context();
  const bool reachable = region.kind != Kind::device || region.context == &here ||
                         here.peers.contains(region.context->gpu);
  std::size_t size = region.size;
  if (region.kind == Kind::mapping) {  // Its range is the whole reservation.
    const auto& [first, reservation] = *std::prev(state().reservations.upper_bound(address));
    start = first;
    size = reservation.size;
  }
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: return host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return region.kind == Kind::managed ? 1 : 0;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: return region.kind == Kind::pool ? 1 : 0;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return region.kind == Kind::device ? 1 : 0;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return ordinal_of(region.context->gpu);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: return region.id;
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID: return region.physical ? region.physical->inode : 0;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return reachable ? address : 0;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return start;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return size;
    default: throw Breach{"the substitute does not know this attribute"};
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-non-const-parameter): cuda.h fixes the signature.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  const auto* found = find_region(address);
  for (unsigned index = 0; index < count; ++index) {
    const CUpointer_attribute attribute = attributes[index];
    const std::uint64_t value =
        found != nullptr ? attribute_of(attribute, address, found->first, found->second) : 0;
    const bool narrow = attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ||
                        attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
    std::memcpy(values[index], &value, narrow ? sizeof(int) : sizeof value);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr address, std::size_t size,
                                       CUmemRangeHandleType type, unsigned long long flags) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const auto* found = find_region(address);
  rule(type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && flags == 0, "it makes plain dma-bufs");
  rule(address % page == 0 && size % page == 0, "the range must be whole pages");
  rule(found != nullptr && address + size <= found->first + found->second.size,
       "the range must be mapped");
  rule(found->second.kind == Kind::device || found->second.physical->rdma,
       "virtual memory must have been created for RDMA");
  *static_cast<int*>(handle) = ::dup(found->second.physical->file.get());
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t size,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  const Hardware& hardware = state().hardware;
  const bool rdma = properties->allocFlags.gpuDirectRDMACapable != 0;
  check_creation(size);
  rule(flags == 0 && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
           properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
       "it makes pinned device memory");
  rule(!rdma || hardware.rdma, "the device must support RDMA");
  if ((properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0 &&
      !hardware.fabric_permitted) {
    return CUDA_ERROR_NOT_PERMITTED;
  }

  const auto physical = make_physical(gpu_of(properties->location.id), size);
  if (!physical) return CUDA_ERROR_OUT_OF_MEMORY;
  physical->handle_types = properties->requestedHandleTypes;
  physical->rdma = rdma;
  *handle = make_handle(physical, /*imported=*/false);
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                CUmemGenericAllocationHandle handle) {
  const Physical& physical = *handle_state(handle).physical;
  *properties = {};
  properties->type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties->requestedHandleTypes = static_cast<CUmemAllocationHandleType>(physical.handle_types);
  properties->location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties->location.id = ordinal_of(physical.gpu);
  properties->allocFlags.gpuDirectRDMACapable = physical.rdma ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  const auto* found = find_region(device_pointer(address));
  rule(found != nullptr && found->second.kind == Kind::mapping, "cuMemMap must have mapped it");
  *handle = found->second.handle;
  HandleState& retained = state().handles.at(*handle);
  ++retained.references;
  retained.physical = found->second.physical;
  return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void* shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  const Physical& physical = *handle_state(handle).physical;
  rule(flags == 0 && std::has_single_bit<unsigned>(type), "it exports one type of handle");
  rule((physical.handle_types & type) != 0, "that type must have been requested at creation");
  if (type == CU_MEM_HANDLE_TYPE_FABRIC) {
    std::memcpy(shareable, &physical.inode, sizeof physical.inode);
  } else {
    *static_cast<int*>(shareable) = ::dup(physical.file.get());
  }
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shareable,
                                        CUmemAllocationHandleType type) {
  std::uint64_t inode = 0;
  if (type == CU_MEM_HANDLE_TYPE_FABRIC) {
    std::memcpy(&inode, shareable, sizeof inode);
  } else {
    inode = inode_of(static_cast<int>(device_pointer(shareable)));
    rule(inode != 0, "it takes an open descriptor, by value");
  }
  const auto physical = state().physicals[inode].lock();
  rule(physical != nullptr && (physical->handle_types & type) != 0, "it takes an exported handle");
  const ProcessPlan& there = state().processes[physical->process];
  const ProcessPlan& here = state().processes[this_process()];
  if (there.machine != here.machine) {
    rule(type == CU_MEM_HANDLE_TYPE_FABRIC, "a descriptor cannot leave its machine");
    if (there.cluster != here.cluster || there.clique != here.clique) {
      return CUDA_ERROR_NOT_PERMITTED;
    }
  }
  *handle = make_handle(physical, /*imported=*/true);
  return CUDA_SUCCESS;
}

}  // namespace symmem::substitute
