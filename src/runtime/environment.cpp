#include <symmem/environment.hpp>

#include <unistd.h>

#include <random>

#include "base/concat.hpp"
#include "base/settings.hpp"
#include "bootstrap/launcher.hpp"
#include "os/socket.hpp"

namespace symmem {

GroupOptions default_group_options() {
  Settings settings = Settings::read();
  settings.load_tuning({});
  return {.timeout = settings.timeout,
          .max_blocks = settings.max_blocks,
          .drain = settings.drain,
          .hold_timeout = settings.hold_timeout};
}

std::optional<int> launched_size() {
  const auto launch = bootstrap::Launch::detect();
  launch.require_certain();
  return launch.variables.empty() ? std::nullopt : std::optional(launch.size);
}

BlameListener::BlameListener() {
  std::random_device random;
  address_ = concat("symmem/", ::geteuid(), "/blame-", random(), "-", random());
  socket_ = std::make_shared<os::Socket>(os::Socket::listen(address_));
}

/// A connection is the whole message. Any user can reach an abstract socket, so only ours counts.
bool BlameListener::poll() {
  bool blamed = false;
  while (const std::optional<os::Socket> call = socket_->accept()) {
    blamed |= call->peer_user() == ::geteuid();
  }
  return blamed;
}

}  // namespace symmem
