#include "backend/gpu/driver/pointer.hpp"

#include <array>
#include <cstdint>

#include "backend/gpu/driver/gpu.hpp"

namespace symmem::gpu {
namespace {

/// Attributes are 1 to 8 bytes wide, so each lands in the low end of a zeroed word. An address that
/// CUDA does not know is no error: it gives zeros.
template <class... Attributes>
auto query(const Driver& driver, const void* address, Attributes... attributes) {
  std::array<CUpointer_attribute, sizeof...(Attributes)> wanted{attributes...};
  std::array<std::uint64_t, sizeof...(Attributes)> values{};
  std::array<void*, sizeof...(Attributes)> places{};
  for (std::size_t index = 0; index < values.size(); ++index) places[index] = &values[index];
  driver.cuPointerGetAttributes(wanted.size(), wanted.data(), places.data(),
                                device_pointer(address));
  return values;
}

}  // namespace

PointerAttributes inspect(const Driver& driver, const void* address) {
  const auto [type, managed, pool, legacy, ordinal, buffer_id, block_id] =
      query(driver, address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_BUFFER_ID,
            CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID);
  PointerAttributes pointer{Provenance::other_device_memory, static_cast<int>(ordinal), buffer_id,
                            block_id};
  if (type == 0) {
    pointer.provenance = Provenance::unknown;
  } else if (managed != 0) {
    pointer.provenance = Provenance::managed;
  } else if (type == CU_MEMORYTYPE_HOST) {
    pointer.provenance = Provenance::host;
  } else if (pool != 0) {
    pointer.provenance = Provenance::pool;
  } else if (legacy != 0) {
    pointer.provenance = Provenance::legacy;
  }
  return pointer;
}

AddressRange range_at(Gpu& gpu, const void* address) {
  const auto [type, ordinal, here, start, size] =
      query(gpu.driver(), address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE);
  const auto owner = static_cast<int>(ordinal);
  return {.has_memory = type != 0,
          .owner = owner,
          .reachable = type != CU_MEMORYTYPE_DEVICE || owner == gpu.ordinal() || here != 0,
          .start = start,
          .size = size};
}

}  // namespace symmem::gpu
