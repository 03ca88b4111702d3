// What went wrong in a protocol, worded once for both back ends.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include <symmem/device/detail/cause.hpp>

#include "backend/call.hpp"
#include "bootstrap/health.hpp"
#include "plan/signature.hpp"

namespace symmem::backend {

using detail::Cause;

struct Incident {
  Cause cause;
  plan::Signature signature;
  std::uint64_t call = 0;  // For a collective: its number in the group, from 1.
  int peer = -1;
  bootstrap::RankSet absent = {};
  std::chrono::nanoseconds timeout = {};
  std::uint64_t evidence[2] = {};  // As `Cause` describes.
};

bootstrap::Fault to_fault(const Incident& incident, const RankNames& names);

/// A message's size, tag and type, in 44, 16 and 4 bits of one word. That is how they travel, and
/// how `Cause::message_mismatch` shows them.
SYMMEM_HOST_DEVICE constexpr std::uint64_t message_label(std::uint64_t bytes, DataType type,
                                                         std::uint16_t tag = 0) {
  return bytes << 20 | std::uint64_t{tag} << 4 | static_cast<std::uint64_t>(type);
}
static_assert(kAllDataTypes.size() <= 16);

constexpr std::uint64_t message_label(const Message& message) {
  return message_label(message.bytes, message.type, message.tag);
}

SYMMEM_HOST_DEVICE constexpr std::uint64_t message_bytes(std::uint64_t label) {
  return label >> 20;
}

inline constexpr std::uint64_t kMaxMessageBytes = message_bytes(~std::uint64_t{0});

/// For people: `1024 x bfloat16 with tag 7`.
std::string describe_message(std::uint64_t label);

}  // namespace symmem::backend
