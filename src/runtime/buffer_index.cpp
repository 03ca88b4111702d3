#include "runtime/buffer_index.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/checked.hpp"
#include "runtime/buffer.hpp"

namespace symmem::runtime {
namespace {

Location location_in(std::shared_ptr<const Buffer> buffer, std::size_t offset, const void* data) {
  const BufferHandle& handle = buffer->handle();
  return {
      .operand = {.data = static_cast<std::byte*>(const_cast<void*>(data)),
                  .buffer = handle.group.internal.over_pcie ? 0 : buffer->id(),
                  .offset = offset,
                  .copies = handle.data.table,
                  .multicast = handle.multicast != nullptr ? handle.multicast + offset : nullptr},
      .pin = std::move(buffer)};
}

}  // namespace

void BufferIndex::insert(const std::shared_ptr<Buffer>& buffer) {
  const BufferHandle& handle = buffer->handle();
  const std::scoped_lock lock(mutex_);
  entries_.reserve(entries_.size() + 2);
  const auto add = [&](const std::byte* copy) {
    const std::uintptr_t begin = address_of(copy);
    entries_.insert(first_after(begin), {begin, begin + handle.size, 0, buffer.get(), buffer});
  };
  const std::byte* own = buffer->copies()[handle.group.rank];
  add(own);
  // A flat mapping shows the caller's own memory at a second address.
  if (handle.data.stride != 0 && handle.local<std::byte>() != own) add(handle.local<std::byte>());
  update_max_ends();
}

void BufferIndex::erase(const Buffer& buffer) noexcept {
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) { return entry.buffer == &buffer; });
  update_max_ends();
}

// No `shared_ptr` to a buffer may be dropped under the lock, here or in `find`: if it were the
// last, the buffer's destructor would call `erase` and deadlock.
Location BufferIndex::locate(const void* data, std::size_t bytes) const {
  const std::uintptr_t begin = address_of(data);
  const std::uintptr_t end = begin + bytes;
  if (end >= begin) {
    const std::scoped_lock lock(mutex_);
    for (std::reverse_iterator entry(first_after(begin));
         entry != entries_.rend() && entry->max_end >= end; ++entry) {
      if (entry->end < end) continue;
      if (auto buffer = entry->owner.lock()) {
        return location_in(std::move(buffer), begin - entry->begin, data);
      }
    }
  }
  return {.operand = {.data = static_cast<std::byte*>(const_cast<void*>(data))}};
}

std::shared_ptr<Buffer> BufferIndex::find(const Origin& origin) const {
  const std::uintptr_t begin = address_of(origin.data);
  const std::scoped_lock lock(mutex_);
  for (std::reverse_iterator entry(first_after(begin));
       entry != entries_.rend() && entry->begin == begin; ++entry) {
    if (entry->buffer->origin() != origin) continue;
    if (auto buffer = entry->owner.lock()) return buffer;
  }
  return nullptr;
}

std::size_t BufferIndex::allocated_bytes() const {
  const std::scoped_lock lock(mutex_);
  std::size_t bytes = 0;
  for (const Entry& entry : entries_) {
    const Buffer& buffer = *entry.buffer;
    const bool is_first_address =
        entry.begin == address_of(buffer.copies()[buffer.handle().group.rank]);
    if (is_first_address && buffer.scratch() == nullptr) bytes += buffer.allocated_bytes();
  }
  return bytes;
}

BufferIndex::Iterator BufferIndex::first_after(std::uintptr_t address) const noexcept {
  return std::ranges::upper_bound(entries_, address, {}, &Entry::begin);
}

void BufferIndex::update_max_ends() noexcept {
  std::uintptr_t max_end = 0;
  for (Entry& entry : entries_) entry.max_end = max_end = std::max(max_end, entry.end);
}

}  // namespace symmem::runtime
