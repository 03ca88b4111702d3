#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <symmem/attributes.hpp>
#include <symmem/device.hpp>
#include <symmem/handle.hpp>
#include <symmem/span.hpp>

namespace symmem {

namespace runtime {
class Buffer;
}

/// Symmetric memory: one region on every rank of a group, all mapped here.
///
/// Copies share the memory and mappings. Dropping the last is local and waits for nobody: the
/// release follows once symmem's queued work is done. Keep it for your own graphs and kernels.
class SYMMEM_API Buffer {
 public:
  /// Bytes on each rank.
  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] Device device() const noexcept;

  // Views hold all the whole elements that fit. They throw if the memory is misaligned for `T`.
  template <class T = std::byte>
  [[nodiscard]] Span<T> local() const {
    return typed<T>(local_bytes(alignof(T)));
  }

  template <class T = std::byte>
  [[nodiscard]] Span<T> peer(int rank) const {
    return typed<T>(peer_bytes(rank, alignof(T)));
  }

  /// A rank's signal pad. It starts zeroed and symmem never touches it again.
  template <class T = std::uint32_t>
  [[nodiscard]] Span<T> signal_pad(int rank) const {
    return typed<T>(signal_pad_bytes(rank, alignof(T)));
  }

  /// For kernels: pointer tables, flat base and stride, and the multicast address. It describes
  /// this rank's island, and numbers its ranks from 0.
  [[nodiscard]] const BufferHandle& handle() const noexcept;

  /// Throws `unsupported`, as `peer` would, if those tables have null for the peers' copies. They
  /// do after a rendezvous among GPUs that have no peer access.
  void require_views() const;

 private:
  friend class Group;
  explicit Buffer(std::shared_ptr<runtime::Buffer> buffer) : buffer_(std::move(buffer)) {}

  [[nodiscard]] Span<std::byte> local_bytes(std::size_t alignment) const;
  [[nodiscard]] Span<std::byte> peer_bytes(int rank, std::size_t alignment) const;
  [[nodiscard]] Span<std::byte> signal_pad_bytes(int rank, std::size_t alignment) const;

  template <class T>
  [[nodiscard]] Span<T> typed(Span<std::byte> bytes) const {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T),
            device().kind() == DeviceKind::cpu};
  }

  std::shared_ptr<runtime::Buffer> buffer_;
};

}  // namespace symmem
