#include "bootstrap/message.hpp"

#include <cstring>
#include <type_traits>

#include <symmem/limits.hpp>

#include "base/fail.hpp"

namespace symmem::bootstrap {
namespace {

constexpr std::array<char, 4> kTag{'S', 'Y', 'M', 'M'};

/// The phase name and the payload follow the header. `tag` and `version` keep their offsets in
/// every version.
struct Header {
  std::array<char, 4> tag;
  std::uint16_t version;
  std::uint8_t kind;
  std::uint8_t code;
  std::uint16_t rank;
  std::uint16_t size;
  std::uint16_t phase_bytes;
  std::uint16_t payload_bytes;
  std::uint64_t round;
};
static_assert(sizeof(Header) == Message::kHeaderBytes);
static_assert(std::has_unique_object_representations_v<Header>);

template <class... Parts>
void expect(bool condition, const Parts&... parts) {
  if (!condition) fail(ErrorCode::mismatch, "a set-up message ", parts...);
}

Header decode_header(std::span<const std::byte> bytes) {
  Header header{};
  expect(bytes.size() >= offsetof(Header, kind), "is cut short");
  std::memcpy(&header, bytes.data(), std::min(bytes.size(), sizeof header));
  expect(header.tag == kTag, "is not symmem's");
  expect(header.version == kProtocolVersion, "has protocol version ", header.version,
         ", but this symmem has version ", kProtocolVersion);
  expect(bytes.size() >= sizeof header, "is cut short");
  expect(header.kind <= static_cast<int>(Message::Kind::descriptors), "is of an unknown kind");
  expect(header.code <= static_cast<int>(ErrorCode::system), "has an unknown error code");
  expect(header.rank < header.size && header.size <= kMaxNetworkRanks, "is from rank ", header.rank,
         " of ", header.size);
  expect(header.phase_bytes <= Message::kMaxPhaseBytes &&
             header.payload_bytes <= Message::kMaxPayloadBytes,
         "is too long");
  const std::size_t declared = sizeof header + header.phase_bytes + header.payload_bytes;
  expect(bytes.size() == declared, "has ", bytes.size(), " bytes, but declares ", declared);
  return header;
}

}  // namespace

std::vector<std::byte> to_payload(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

Frame encode(const Message& message) {
  const std::size_t phase_bytes = std::min(message.phase.size(), Message::kMaxPhaseBytes);
  const std::size_t payload_bytes = std::min(message.payload.size(), Message::kMaxPayloadBytes);
  const Header header{.tag = kTag,
                      .version = kProtocolVersion,
                      .kind = static_cast<std::uint8_t>(message.kind),
                      .code = static_cast<std::uint8_t>(message.code),
                      .rank = static_cast<std::uint16_t>(message.rank),
                      .size = static_cast<std::uint16_t>(message.size),
                      .phase_bytes = static_cast<std::uint16_t>(phase_bytes),
                      .payload_bytes = static_cast<std::uint16_t>(payload_bytes),
                      .round = message.round};
  Frame frame;
  const auto append = [&](const void* data, std::size_t bytes) {
    std::copy_n(static_cast<const std::byte*>(data), bytes, frame.space.data() + frame.size);
    frame.size += static_cast<std::uint32_t>(bytes);
  };
  append(&header, sizeof header);
  append(message.phase.data(), phase_bytes);
  append(message.payload.data(), payload_bytes);
  return frame;
}

Message decode(std::span<const std::byte> bytes) {
  const Header header = decode_header(bytes);
  const auto phase = bytes.subspan(sizeof header, header.phase_bytes);
  const auto payload = bytes.last(header.payload_bytes);
  return {.kind = static_cast<Message::Kind>(header.kind),
          .code = static_cast<ErrorCode>(header.code),
          .rank = header.rank,
          .size = header.size,
          .round = header.round,
          .phase = {reinterpret_cast<const char*>(phase.data()), phase.size()},
          .payload = {payload.begin(), payload.end()}};
}

}  // namespace symmem::bootstrap
