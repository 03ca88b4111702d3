#include "symmetric/allocation.hpp"

#include <algorithm>
#include <utility>

#include <torch/csrc/distributed/c10d/symm_mem/SymmetricMemory.hpp>

#include "convert.hpp"
#include "symmetric/gil.hpp"

namespace symmem::pytorch::symmetric {

// An empty tensor still needs an address of its own, and a signal pad.
Allocation::Allocation(c10::Device device, std::size_t bytes,
                       std::optional<std::string> default_group)
    : device_(device),
      bytes_(bytes),
      default_group_(std::move(default_group)),
      memory_(to_device(device).allocate(std::max<std::size_t>(bytes, 1), MemoryKind::shareable)),
      data_(static_cast<std::byte*>(memory_->data())) {}

// symmem cannot see PyTorch's kernels, which may still use the memory, so the first wait is for
// them. The second has the memory released now, rather than later beside a kernel that spins.
Allocation::~Allocation() {
  if (c10d::symmetric_memory::is_finalizing() || !fork_guard_.is_here()) return;
  const WithoutGil unlocked;
  try {
    const Device device = to_device(device_);
    device.synchronize();
    mappings_.clear();
    memory_.reset();
    device.synchronize();
  } catch (const Error& error) {
    TORCH_WARN("symmem: cannot wait for the users of a symmetric tensor: ", error.what());
  }
}

const Mapping& Allocation::share(const std::string& group_name) {
  const WithoutGil unlocked;
  std::shared_ptr<OrderedGroup> ordered = OrderedGroup::of(group_name, device_);
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find(mappings_, ordered, &Mapping::ordered);
  if (known != mappings_.end()) return *known;

  Buffer buffer = ordered->group().rendezvous(
      data_, std::max<std::size_t>(bytes_, 1),
      {.signal_pad_bytes = c10d::symmetric_memory::get_signal_pad_size()});
  return mappings_.emplace_back(Mapping{group_name, std::move(ordered), std::move(buffer)});
}

}  // namespace symmem::pytorch::symmetric
