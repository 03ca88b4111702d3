#include "id.hpp"

#include <sys/stat.h>

#include <bit>
#include <charconv>
#include <random>

#include <symmem/device.hpp>

#include "result.hpp"

namespace symmem::nccl {
namespace {

/// What a `ncclUniqueId` holds.
struct Invitation {
  std::array<char, 16> format{"symmem nccl v1"};
  Id id{};
  std::uint64_t network_namespace = 0;  // Abstract sockets reach no further.
  std::array<char, 80> boot{};

  static Invitation here() {
    Invitation invitation;
    struct stat space{};
    if (::stat("/proc/self/ns/net", &space) == 0) invitation.network_namespace = space.st_ino;
    Device::cpu().properties().uuid.copy(invitation.boot.data(), invitation.boot.size());
    return invitation;
  }
};

}  // namespace

Id Id::random() {
  std::random_device source;
  std::uniform_int_distribution<std::uint64_t> draw;
  return {{draw(source), draw(source)}, 0};
}

// The address only names the ranks. Nothing looks it up or listens on it.
Id Id::from_address(std::string_view address) {
  const std::size_t colon = address.rfind(':');
  const char* end = address.data() + address.size();
  std::uint16_t port = 0;
  const auto reads_port = [&] {
    return std::from_chars(&address[colon] + 1, end, port) == std::from_chars_result{end, {}};
  };
  require(colon != std::string_view::npos && colon != 0 && reads_port(), "NCCL_COMM_ID is '",
          address, "', but must be host:port");
  return {{std::hash<std::string_view>()(address.substr(0, colon)), port}, 0};
}

Id Id::unpack(const ncclUniqueId& id) {
  const auto theirs = std::bit_cast<Invitation>(id);
  const Invitation ours = Invitation::here();
  require(theirs.format == ours.format, "the id was not made by this library's ncclGetUniqueId");
  if (theirs.boot != ours.boot || theirs.network_namespace != ours.network_namespace) {
    fail(ncclInvalidUsage,
         "the id comes from another machine or network namespace, and symmem has no network "
         "transport");
  }
  return theirs.id;
}

ncclUniqueId Id::pack() const {
  Invitation invitation = Invitation::here();
  invitation.id = *this;
  return std::bit_cast<ncclUniqueId>(invitation);
}

Id Id::child(std::string_view description) const {
  return {token, std::hash<std::string>()(std::to_string(lineage) + '/' += description)};
}

std::string Id::job() const {
  return "nccl " + std::to_string(token[0]) + ' ' + std::to_string(token[1]) + ' ' +
         std::to_string(lineage);
}

}  // namespace symmem::nccl
