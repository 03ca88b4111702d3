// Refuses operands that a kernel would fault on.

#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/pointer.hpp"
#include "base/fail.hpp"

namespace symmem::gpu {

void Gpu::require_addressable(const void* data, std::size_t bytes, std::string_view what,
                              StreamView stream) {
  if (bytes == 0) return;
  require(data != nullptr, what, " is null");

  const ContextScope scope(driver_, context());
  const AddressRange range = range_at(*this, data);
  if (!range.has_memory) {
    // The driver knows nothing of a graph's own allocations until the graph is launched.
    require(range.start != 0 || is_capturing(stream) ||
                attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0,
            what, " is not memory that cuda:", ordinal_,
            " can address; use device, managed, pinned or registered memory");
    return;
  }
  require(range.reachable, what, " is memory of cuda:", range.owner, ", to which cuda:", ordinal_,
          " has no peer access");

  // Neighbouring allocations may be used as one.
  if (bytes <= range.start + range.size - device_pointer(data)) return;
  const std::byte* last = byte_pointer(device_pointer(data) + bytes - 1);
  require(range_at(*this, last).has_memory, what, " has ", bytes,
          " bytes, which run past the end of its allocation");
}

}  // namespace symmem::gpu
