// The checks that a device's calls need on every back end.
#include "backend/device.hpp"

#include <cstdint>
#include <utility>

#include <symmem/device.hpp>
#include <symmem/memory.hpp>

#include "base/checked.hpp"
#include "base/fail.hpp"

namespace symmem {
namespace {

void require_range(const void* data, std::size_t bytes, std::string_view what) {
  require(address_of(data) + checked_size(bytes, what) >= address_of(data), what,
          " runs past the end of the address space");
  require(data != nullptr || bytes == 0, what, " is null");
}

/// Wraps `allocation` so that, once dropped, it is released after the work that symmem has queued.
std::shared_ptr<backend::Allocation> retiring(backend::Device& device,
                                              std::shared_ptr<backend::Allocation> allocation) {
  backend::Allocation* plain = allocation.get();
  return {plain, [&device, owner = std::move(allocation)](backend::Allocation*) mutable {
            device.retire(std::move(owner));
          }};
}

}  // namespace

void* Memory::data() const noexcept { return allocation_->data; }
std::size_t Memory::size() const noexcept { return allocation_->size; }
bool Memory::host_accessible() const noexcept { return allocation_->host_accessible; }

DeviceKind Device::kind() const noexcept { return device_->kind(); }
int Device::ordinal() const noexcept { return device_->ordinal(); }
const DeviceProperties& Device::properties() const { return device_->properties(); }
Support Device::can_access(Device peer) const { return device_->can_access(*peer.device_); }
void Device::select() const { device_->select(); }
void Device::synchronize() const { device_->synchronize(); }

Support Device::supports(Feature feature) const {
  require(feature >= Feature::virtual_memory && feature <= Feature::mps,
          "supports: unknown feature ", static_cast<int>(feature));
  return device_->supports(feature);
}

Memory Device::allocate(std::size_t bytes, MemoryKind kind, const AllocateOptions& options) const {
  checked_size(bytes, "allocate: the size");
  require(kind >= MemoryKind::device && kind <= MemoryKind::shareable,
          "allocate: unknown kind of memory ", static_cast<int>(kind));
  require(!options.stream || kind == MemoryKind::device,
          "allocate: only MemoryKind::device can be ordered by a stream");
  require(!options.rdma || kind == MemoryKind::shareable,
          "allocate: only MemoryKind::shareable can be made for RDMA");
  if (bytes > 0) {
    auto allocation = device_->allocate(bytes, kind, options);
    // A stream-ordered free must be queued at the drop: later, the stream may be gone.
    return Memory(options.stream ? std::move(allocation)
                                 : retiring(*device_, std::move(allocation)));
  }

  auto nothing = std::make_shared<backend::Allocation>();
  nothing->host_accessible = this->kind() == DeviceKind::cpu || kind == MemoryKind::pinned_host ||
                             kind == MemoryKind::managed;
  return Memory(std::move(nothing));
}

Memory Device::register_host(void* data, std::size_t bytes) const {
  require_range(data, bytes, "register_host: the range");
  require(bytes > 0, "register_host: the range is empty");
  return Memory(retiring(*device_, device_->register_host(data, bytes)));
}

int Device::export_dma_buf(const void* data, std::size_t bytes) const {
  require_range(data, bytes, "export_dma_buf: the range");
  require(bytes > 0, "export_dma_buf: the range is empty");
  return device_->export_dma_buf(data, bytes);
}

void Device::copy(void* destination, const void* source, std::size_t bytes,
                  StreamView stream) const {
  require_range(destination, bytes, "copy: the destination");
  require_range(source, bytes, "copy: the source");
  if (bytes == 0 || destination == source) return;
  require(address_of(destination) + bytes <= address_of(source) ||
              address_of(source) + bytes <= address_of(destination),
          "copy: the source and the destination overlap");
  device_->copy(destination, source, bytes, stream);
}

void Device::fill(void* destination, std::uint8_t value, std::size_t bytes,
                  StreamView stream) const {
  require_range(destination, bytes, "fill: the destination");
  if (bytes > 0) device_->fill(destination, value, bytes, stream);
}

void Device::fill32(void* destination, std::uint32_t value, std::size_t count,
                    StreamView stream) const {
  constexpr std::string_view kWhat = "fill32: the destination";
  require_range(destination, checked_product(count, sizeof value, kWhat), kWhat);
  require_aligned(destination, sizeof value, kWhat);
  if (count > 0) device_->fill32(destination, value, count, stream);
}

Stream Device::create_stream() const { return Stream(device_->create_stream()); }

Stream Device::borrow_stream(StreamView stream) const {
  return Stream(device_->borrow_stream(stream));
}

Event Device::create_event(const EventOptions& options) const {
  return Event(device_->create_event(options));
}

}  // namespace symmem
