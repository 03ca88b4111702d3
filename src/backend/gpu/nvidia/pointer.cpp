#include "backend/gpu/driver/pointer.hpp"

#include <array>
#include <cstdint>

#include "backend/gpu/driver/gpu.hpp"
#include "base/fail.hpp"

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

void Gpu::require_addressable(const void* data, std::size_t bytes, std::string_view what,
                              StreamView stream) {
  if (bytes == 0) return;
  require(data != nullptr, what, " is null");

  const ContextScope scope(driver_, context());
  const auto [type, ordinal, here, start, size] =
      query(driver_, data, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE);
  if (type == 0) {
    // The driver knows nothing of a graph's own allocations until the graph is launched.
    require(start != 0 || is_capturing(stream) ||
                attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0,
            what, " is not memory that cuda:", ordinal_,
            " can address; use device, managed, pinned or registered memory");
    return;
  }
  const auto owner = static_cast<int>(ordinal);
  require(type != CU_MEMORYTYPE_DEVICE || owner == ordinal_ || here != 0, what,
          " is memory of cuda:", owner, ", to which cuda:", ordinal_, " has no peer access");

  // Neighbouring allocations may be used as one.
  if (bytes <= start + size - device_pointer(data)) return;
  const std::byte* last = byte_pointer(device_pointer(data) + bytes - 1);
  require(query(driver_, last, CU_POINTER_ATTRIBUTE_MEMORY_TYPE)[0] != 0, what, " has ", bytes,
          " bytes, which run past the end of its allocation");
}

}  // namespace symmem::gpu
