#pragma once

#include <cstddef>
#include <memory>

#include <symmem/attributes.hpp>
#include <symmem/span.hpp>

namespace symmem {

namespace backend {
class Allocation;
}

enum class MemoryKind {
  device,       ///< The device's ordinary memory.
  pinned_host,  ///< Page-locked host memory that the device can address.
  managed,      ///< Addressable from the CPU and the device alike.
  shareable,    ///< Zero-filled device memory that `Group::rendezvous` can map.
};

/// The bytes of the device's memory that one rank holds for a group.
struct MemoryUsage {
  std::size_t suspendable = 0;  ///< The group's own and its routers', which `suspend` gives back.
  std::size_t persistent = 0;   ///< Theirs that it does not.
  std::size_t buffers = 0;      ///< Allocated for the living `Buffer`s, which it leaves alone too.
  bool suspended = false;

  /// All that is held now.
  [[nodiscard]] std::size_t held() const noexcept {
    return (suspended ? 0 : suspendable) + persistent + buffers;
  }
};

/// A local allocation or host registration. Copies share it; the last one releases it, once the
/// work that symmem has queued is done.
class SYMMEM_API Memory {
 public:
  /// The address for the device. For registered host memory it may differ from the CPU's.
  [[nodiscard]] void* data() const noexcept;
  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] bool host_accessible() const noexcept;

  /// All the whole elements that fit.
  template <class T>
  [[nodiscard]] Span<T> span() const noexcept {
    return {static_cast<T*>(data()), size() / sizeof(T), host_accessible()};
  }

 private:
  friend class Device;
  explicit Memory(std::shared_ptr<backend::Allocation> allocation)
      : allocation_(std::move(allocation)) {}

  std::shared_ptr<backend::Allocation> allocation_;
};

}  // namespace symmem
