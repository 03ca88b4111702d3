#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "os/descriptor.hpp"

namespace symmem::os {

struct Packet {
  std::vector<std::byte> bytes;  // Empty once the other end has closed.
  std::vector<Descriptor> descriptors;
};

/// A Unix socket that keeps message boundaries, never blocks, and is not inherited across `exec`.
/// Its name is abstract: it is no file, and it vanishes with its listener.
class Socket {
 public:
  static constexpr std::size_t kMaxDescriptors = 253;  // The kernel's limit for one packet.

  Socket() = default;

  static Socket listen(std::string_view name);

  /// Nothing if nobody listens yet, or the listener's queue is full.
  static std::optional<Socket> connect(std::string_view name);

  /// Nothing if nobody is waiting.
  [[nodiscard]] std::optional<Socket> accept() const;

  /// False if the packet cannot go now: the other end is closed or behind, or this user has as
  /// many descriptors in flight as `ulimit -n` allows.
  [[nodiscard]] bool send(std::span<const std::byte> bytes,
                          std::span<const int> descriptors = {}) const;

  /// Nothing if no packet is waiting. A longer packet is cut to `max_bytes`.
  [[nodiscard]] std::optional<Packet> receive(std::size_t max_bytes) const;

  [[nodiscard]] bool closed_by_peer() const;
  [[nodiscard]] uid_t peer_user() const;

  [[nodiscard]] int get() const noexcept { return descriptor_.get(); }
  explicit operator bool() const noexcept { return static_cast<bool>(descriptor_); }

 private:
  explicit Socket(int number) noexcept : descriptor_(number) {}
  static Socket create();

  Descriptor descriptor_;
};

/// Returns when one of the sockets has a packet, a pending connection or a closed peer, or after
/// `at_most`.
void await_any(std::span<const int> sockets, std::chrono::milliseconds at_most);

/// The process that made the other end of a Unix socket; nothing if `descriptor` is not one.
std::optional<pid_t> peer_process(int descriptor) noexcept;

}  // namespace symmem::os
