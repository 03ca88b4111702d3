#include "bootstrap/join.hpp"

#include <unistd.h>

#include <utility>
#include <vector>

#include "base/weak_cache.hpp"
#include "bootstrap/descriptor_exchange.hpp"
#include "bootstrap/local_team.hpp"
#include "bootstrap/server.hpp"
#include "bootstrap/wait.hpp"
#include "os/fork.hpp"

namespace symmem::bootstrap {
namespace {

constexpr std::string_view kJoining = "joining";

Connection attach(const Member& member, Reach reach, std::shared_ptr<Control> control) {
  auto health = std::make_shared<SharedHealth>(std::move(control), member);
  auto watcher = std::make_unique<Watcher>(health);
  return {reach, std::move(health), nullptr, std::move(watcher)};
}

/// Waits until every rank has attached. `serve` runs between polls, and returns whether it blocked
/// for a while, in which case this does not sleep.
void await_ranks(SharedHealth& health, const Endpoint& endpoint,
                 const std::function<bool()>& serve) {
  Control& control = health.control();
  const Missing missing = [&] {
    return control.ranks_where([&](int rank) { return !control.slot(rank).lifeline.taken(); });
  };
  if (missing().none()) control.common().setup_doorbell.ring();
  try {
    await(health, kJoining, missing, [&] {
      if (health.failed()) return;
      endpoint.check();
      // A rank that attached and then died fails the group too.
      const RankSet gone = control.ranks_where([&](int rank) { return health.gone(rank); });
      if (gone.any()) throw health.fail(lost(health, kJoining, lowest(gone)));
      if (!serve()) sleep_while_missing(health, missing);
    });
  } catch (const Error& error) {
    // Passes the cause to the ranks that have attached.
    health.fail({error.code(), error.what(), error.peer()});
    throw;
  }
}

/// What the ranks of a group within one process share.
struct ThreadGroupState {
  explicit ThreadGroupState(int size) : control(Control::create(size)), descriptors(size) {}

  std::shared_ptr<Control> control;
  std::vector<SharedDescriptor> descriptors;
};

Connection join_threads(const Member& member, const Endpoint& endpoint) {
  const std::shared_ptr<ThreadGroupState> shared =
      os::per_process<WeakCache<std::string, ThreadGroupState>>().get(
          endpoint.address, [&] { return std::make_shared<ThreadGroupState>(member.size); });
  Connection connection = attach(member, Reach::process, shared->control);
  await_ranks(*connection.health, endpoint, [] { return false; });
  connection.team = make_local_team(
      *connection.health, make_thread_exchange({shared, &shared->descriptors}, member.rank));
  return connection;
}

void link(Connection& connection, std::vector<os::Socket> links) {
  SharedHealth& health = *connection.health;
  connection.team = make_local_team(health, make_socket_exchange(health, std::move(links)));
}

Connection join_as_server(const Member& member, const Endpoint& endpoint) {
  BootstrapServer server(member, endpoint.address, endpoint.shared_with_other_jobs);
  Connection connection = attach(member, Reach::machine, server.control());
  SharedHealth& health = *connection.health;
  await_ranks(health, endpoint, [&] {
    // Until an admitted rank has attached, only its socket shows that it is alive.
    const RankSet gone = health.control().ranks_where([&](int rank) {
      return !health.control().slot(rank).lifeline.taken() && server.hung_up(rank);
    });
    if (gone.any()) throw health.fail(lost(health, kJoining, lowest(gone)));
    if (server.all_admitted()) return false;
    server.serve();
    return true;
  });
  link(connection, server.take_links());
  return connection;
}

Connection join_as_client(const Member& member, const Endpoint& endpoint) {
  ServerReply reply = connect_to_server(member, endpoint.address, endpoint.check);
  Connection connection = attach(member, Reach::machine, std::move(reply.control));
  await_ranks(*connection.health, endpoint, [] { return false; });
  std::vector<os::Socket> links;
  links.push_back(std::move(reply.link));
  link(connection, std::move(links));
  return connection;
}

}  // namespace

std::string_view to_string(Reach reach) noexcept {
  if (reach == Reach::process) return "all ranks in this process";
  return reach == Reach::machine ? "all ranks on this machine" : "ranks on several machines";
}

std::string address_from(const os::Token& token) {
  return concat("symmem/", ::geteuid(), "/", token[0], "-", token[1]);
}

Connection join(const Member& member, const Endpoint& endpoint) {
  if (endpoint.reach == Reach::process || member.size == 1) return join_threads(member, endpoint);
  return member.rank == 0 ? join_as_server(member, endpoint) : join_as_client(member, endpoint);
}

Connection join_alone(const Member& member) {
  return attach(member, Reach::fabric, Control::create(member.size));
}

}  // namespace symmem::bootstrap
