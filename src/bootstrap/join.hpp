// How ranks that know their places become a team.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "bootstrap/member.hpp"
#include "bootstrap/shared_health.hpp"
#include "bootstrap/team.hpp"
#include "bootstrap/watcher.hpp"
#include "os/machine.hpp"

namespace symmem::bootstrap {

/// How far apart the ranks of a group may be.
enum class Reach { process, machine, fabric };

std::string_view to_string(Reach reach) noexcept;

struct Connection {
  Reach reach = Reach::process;
  std::shared_ptr<SharedHealth> health;
  std::unique_ptr<Team> team;
  std::unique_ptr<Watcher> watcher;  // Last, so that the rank leaves before its sockets close.
};

struct Endpoint {
  Reach reach;  // `process` or `machine`.
  std::string address;
  /// Runs while ranks are missing, and throws if it knows that one will never come.
  std::function<void()> check = [] {};
  /// Whether another job's ranks may call here by accident. If not, a misfit fails the group.
  bool shared_with_other_jobs = true;
};

/// An address that nobody else has, made of a token that the ranks share.
std::string address_from(const os::Token& token);

/// Collective. Returns once every rank has taken its seat.
Connection join(const Member& member, const Endpoint& endpoint);

/// Local, for ranks on several machines. Each has a `Health` of its own; the caller adds the team.
Connection join_alone(const Member& member);

}  // namespace symmem::bootstrap
