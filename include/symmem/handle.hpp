// Plain values to pass to kernels. <symmem/device/kernel.cuh> has the functions that take them.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/attributes.hpp>

namespace symmem {

namespace detail {
struct GroupFlags;
struct GroupState;
struct GroupStatus;
}  // namespace detail

/// One place in every rank's copy of a buffer: `pointer[peer]` is its address on `peer`.
template <class T>
struct PeerPointer {
  std::byte* base = nullptr;          ///< Rank 0's copy, where the mapping is flat.
  std::size_t stride = 0;             ///< Bytes from one copy to the next; 0 unless flat.
  std::byte* const* table = nullptr;  ///< Every copy's address, in the device's memory.
  std::size_t offset = 0;             ///< Bytes from the start of a copy.

  SYMMEM_HOST_DEVICE T* operator[](int peer) const {
    std::byte* copy = stride != 0 ? base + static_cast<std::size_t>(peer) * stride : table[peer];
    return reinterpret_cast<T*>(copy + offset);
  }

  SYMMEM_HOST_DEVICE PeerPointer operator+(std::size_t elements) const {
    return {base, stride, table, offset + elements * sizeof(T)};
  }

  template <class U>
  [[nodiscard]] SYMMEM_HOST_DEVICE PeerPointer<U> as() const {
    return {base, stride, table, offset};
  }
};

/// What a kernel needs to signal, wait and report a fault. Valid while the `Group` lives.
struct GroupHandle {
  int rank = 0;
  int size = 0;
  std::uint64_t timeout_ns = 0;  ///< The deadline of each wait.

  /// Not public.
  struct Internal {
    detail::GroupState* state = nullptr;
    detail::GroupFlags* flags = nullptr;    // This rank's of `peers`.
    PeerPointer<detail::GroupFlags> peers;  // Each begins a rank's workspace.
    std::uint32_t packet_mask = 0;
    bool over_pcie = false;  // There are no remote atomics, and peers use no operand in place.
    std::uint8_t last_abort_notice = 0;  // One less than a power of two.
    detail::GroupStatus* status = nullptr;
    std::uint64_t operation[2] =
        {};                        // What a fault report names; zero outside a call of the group's.
    std::uint32_t jitter = 0;      // Seeds delays at protocol steps, unless 0.
    std::uint32_t recall_us = 0;   // A collective that waits this long gives up its SMs.
    std::byte* packets[7] = {};    // The packet slots of the ranks that follow this one, in a ring.
    bool releases_early = false;   // The next kernel may start as soon as the headers are in.
    bool traces = false;           // The call sends events to the host.
    std::uint8_t row = 0;          // Of the counters that count the call,
    std::uint64_t bytes = 0;       // and what it adds to them.
    std::byte* staging = nullptr;  // All ranks' in a row, if it is not in their workspaces.
  } internal;
};

/// A buffer and its group. Valid while both live.
struct BufferHandle {
  GroupHandle group;
  PeerPointer<std::byte> data;
  std::size_t size = 0;
  std::byte* multicast = nullptr;  ///< Null unless the buffer has a multicast mapping.
  PeerPointer<std::byte> signal_pad;
  std::size_t signal_pad_size = 0;

  template <class T>
  [[nodiscard]] SYMMEM_HOST_DEVICE PeerPointer<T> peers() const {
    return data.as<T>();
  }

  template <class T>
  [[nodiscard]] SYMMEM_HOST_DEVICE T* local() const {
    return peers<T>()[group.rank];
  }
};

}  // namespace symmem
