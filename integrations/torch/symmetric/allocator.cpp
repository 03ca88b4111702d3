#include "symmetric/allocator.hpp"

#include "c10d/registry.hpp"
#include "convert.hpp"
#include "errors.hpp"

namespace symmem::pytorch::symmetric {

const c10::intrusive_ptr<Allocator>& Allocator::of(c10::DeviceType type) {
  static const auto& cpu = *new auto(c10::make_intrusive<Allocator>(c10::kCPU));
  static const auto& cuda = *new auto(c10::make_intrusive<Allocator>(c10::kCUDA));
  return type == c10::kCUDA ? cuda : cpu;
}

std::shared_ptr<Allocation> Allocator::find(const void* address) {
  const std::scoped_lock lock(mutex_);
  const auto below = entries_.lower_bound(address);
  if (below == entries_.end()) return nullptr;
  const std::shared_ptr<Allocation>& allocation = below->second.allocation;
  const bool within =
      address == allocation->data() || address < allocation->data() + allocation->size();
  return within ? allocation : nullptr;
}

void* Allocator::alloc(size_t size, int device_idx, const std::optional<std::string>& group_name) {
  auto allocation = translate_errors(
      [&] { return std::make_shared<Allocation>(device_at(device_idx), size, group_name); });
  void* data = allocation->data();
  const std::scoped_lock lock(mutex_);
  entries_.emplace(data, Entry{std::move(allocation)});
  return data;
}

void Allocator::free(void* ptr) {
  decltype(entries_)::node_type entry;  // Dropping it may wait for the GPU, so not under the lock.
  const std::scoped_lock lock(mutex_);
  entry = entries_.extract(ptr);
}

size_t Allocator::get_alloc_size(void* ptr) {
  const auto allocation = find(ptr);
  TORCH_CHECK_VALUE(allocation, "symmem: this memory is not from its symmetric-memory back end");
  return allocation->size();
}

c10::intrusive_ptr<c10d::symmetric_memory::SymmetricMemory> Allocator::rendezvous(
    void* ptr, const std::optional<std::string>& group_name) {
  const auto allocation = find(ptr);
  if (!allocation) return nullptr;
  const Mapping& mapping = distributed::translate_for_the_program([&]() -> const Mapping& {
    const auto& name =
        group_name && !group_name->empty() ? group_name : allocation->default_group();
    require(name.has_value(), "rendezvous needs a group, since none was named at the allocation");
    return allocation->share(*name);
  });

  const std::size_t offset = static_cast<std::byte*>(ptr) - allocation->data();
  const std::scoped_lock lock(mutex_);
  c10::intrusive_ptr<Handle>& handle = entries_.at(allocation->data()).handles[{&mapping, offset}];
  if (!handle) handle = c10::make_intrusive<Handle>(allocation, mapping, offset);
  return handle;
}

bool Allocator::has_multicast_support(int device_idx) {
  return translate_errors(
      [&] { return to_device(device_at(device_idx)).supports(Feature::multicast).available; });
}

c10::Device Allocator::device_at(int index) const {
  if (type_ == c10::kCPU) return c10::kCPU;
  const Device named = to_device({type_, static_cast<c10::DeviceIndex>(index)});
  return {type_, static_cast<c10::DeviceIndex>(named.ordinal())};
}

}  // namespace symmem::pytorch::symmetric
