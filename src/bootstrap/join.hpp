// How processes or threads that know their ranks find each other and form a `Team`.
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
  std::unique_ptr<Watcher> watcher;  // Declared last, so the rank leaves before its sockets close.
};

struct Endpoint {
  Reach reach;  // `process` or `machine`.
  std::string address;
  /// Called repeatedly while ranks are missing. It throws if it knows that one will never come.
  std::function<void()> check = [] {};
  /// Whether another job's ranks may connect here by accident. If not, a client with a wrong rank
  /// or size fails the group.
  bool shared_with_other_jobs = true;
};

/// A unique socket address, derived from a token that the ranks share.
std::string address_from(const os::Token& token);

/// Collective. Returns once every rank has attached to the control segment.
Connection join(const Member& member, const Endpoint& endpoint);

/// Not collective. For ranks on several machines: each gets a control segment of its own, and the
/// caller fills in `team`.
Connection join_alone(const Member& member);

}  // namespace symmem::bootstrap
