// What ranks tell each other during set-up, through sockets, shared memory or an all-gather.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/error.hpp>

namespace symmem::bootstrap {

/// Covers the messages and everything that ranks share in memory. Raise it when any layout changes.
inline constexpr std::uint16_t kProtocolVersion = 2;

struct Message {
  static constexpr std::size_t kHeaderBytes = 24;
  static constexpr std::size_t kMaxPhaseBytes = 100;
  static constexpr std::size_t kMaxPayloadBytes = 1024;
  static constexpr std::size_t kMaxBytes = kHeaderBytes + kMaxPhaseBytes + kMaxPayloadBytes;

  enum class Kind : std::uint8_t {
    hello,    // To rank 0, from a rank that wants to join.
    welcome,  // The reply: the control segment's token, with its descriptor attached.
    failure,  // A refused hello, or a step that threw: `code`, and the text as payload.
    result,   // A step's result.
    result_with_descriptor,
    descriptors,  // Carries the descriptors of the results of `round`, in rank order.
  };

  Kind kind = Kind::hello;
  ErrorCode code = ErrorCode::invalid_argument;
  int rank = 0;  // The sender's.
  int size = 1;
  std::uint64_t round = 0;
  std::string phase = {};
  std::vector<std::byte> payload = {};

  [[nodiscard]] std::string_view text() const noexcept {
    return {reinterpret_cast<const char*>(payload.data()), payload.size()};
  }

  friend bool operator==(const Message&, const Message&) = default;
};

std::vector<std::byte> to_payload(std::string_view text);

/// An encoded message in a fixed space.
struct Frame {
  std::uint32_t size = 0;
  std::array<std::byte, Message::kMaxBytes> space = {};

  [[nodiscard]] std::span<const std::byte> bytes() const noexcept {
    return {space.data(), std::min<std::size_t>(size, space.size())};
  }
};

/// Truncates a phase name or payload that is too long.
Frame encode(const Message& message);

/// Safe on untrusted bytes. Throws `mismatch`, with the reason, unless they are exactly one
/// message.
Message decode(std::span<const std::byte> bytes);

}  // namespace symmem::bootstrap
