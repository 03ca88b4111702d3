#include "runtime/islands/discovery.hpp"

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/progress.hpp"
#include "bootstrap/gather_team.hpp"
#include "os/machine.hpp"
#include "plan/island_map.hpp"
#include "runtime/islands/island_gather.hpp"
#include "runtime/islands/spanning_group.hpp"

namespace symmem::islands {
namespace {

using bootstrap::Member;
using bootstrap::Reach;
using runtime::GroupConfig;

struct Introduction {
  os::Locality locality;
  os::Token token;
  uid_t user;
  std::uint32_t island;  // As the settings name it.
  DeviceKind device;
  Calls calls;
  bool has_fabric;         // That it may use: the transports for PCIe do not leave their machine.
  backend::Clique clique;  // Only if it has.
  os::ProcessName process;
};

using Introductions = std::vector<Introduction>;

Introduction introduce(const GroupConfig& config, int size,
                       const std::optional<os::Locality>& locality) {
  config.require_fit(size);
  backend::Device& device = *config.device;
  Introduction mine{locality ? *locality : os::Locality::here(),
                    os::random_token(),
                    ::geteuid(),
                    config.settings.island,
                    device.kind(),
                    config.settings.calls,
                    config.settings.peer_access == PeerAccess::on &&
                        device.supports(Feature::fabric_handles).available,
                    {},
                    os::ProcessName::here()};
  if (mine.has_fabric) mine.clique = device.clique();
  return mine;
}

std::shared_ptr<runtime::Group> form_on_fabric(const GroupConfig& config, const Network& network) {
  const Member member = config.member(network.rank, network.size);
  std::unique_ptr<bootstrap::Team> team = make_gather_team(member, network.all_gather);
  bootstrap::Connection connection;
  team->agree("joining", [&] { connection = join_alone(member); });
  connection.team = std::move(team);
  return std::make_shared<runtime::Group>(config, std::move(connection));
}

std::shared_ptr<runtime::Group> form_on_machine(const GroupConfig& config, int rank, int size,
                                                const Introduction& first) {
  return runtime::Group::form(config, rank, size,
                              {Reach::machine, bootstrap::address_from(first.token)});
}

bool on_one_machine(const Introductions& all) {
  return std::ranges::count(all, all[0].locality, &Introduction::locality) == std::ssize(all);
}

std::shared_ptr<runtime::Group> form_without_network(const GroupConfig& config,
                                                     const Network& network,
                                                     const Introductions& all) {
  if (!on_one_machine(all)) {
    if (std::ranges::count(all, DeviceKind::cpu, &Introduction::device) == 0) {
      return form_on_fabric(config, network);
    }
    fail(ErrorCode::unsupported, "these host ranks are not on one machine and in one network ",
         "namespace, so they share no memory; make their group with Group::from_network");
  }
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].user == all[0].user) continue;
    fail(ErrorCode::unsupported,
         "ranks share memory only with their own user's, but rank 0 has uid ", all[0].user,
         " and rank ", rank, " has uid ", all[rank].user);
  }
  return form_on_machine(config, network.rank, network.size, all[0]);
}

/// Null unless one fabric joins all the GPUs. Where the driver names no cliques, only trying can
/// tell. It fails on all or none.
std::shared_ptr<runtime::Group> try_fabric(const GroupConfig& config, const Network& network,
                                           const Introductions& all) {
  const auto may = [&](const auto& one) {
    return one.has_fabric && one.island == all[0].island &&
           (!one.clique.exists() || !all[0].clique.exists() || one.clique == all[0].clique);
  };
  if (on_one_machine(all) || network.size > kMaxGpuRanks || !std::ranges::all_of(all, may)) {
    return nullptr;
  }
  try {
    return form_on_fabric(config, network);
  } catch (const Error& error) {
    log(config.settings, LogLevel::setup, "no fabric joins all ranks: ", error.what());
    return nullptr;
  }
}

/// Whether two ranks can meet at a socket, and pass descriptors.
bool are_local(const Introduction& a, const Introduction& b) {
  return a.locality == b.locality && a.user == b.user;
}

/// The islands, with and without the fabrics that reach across machines.
struct Survey {
  plan::IslandMap by_clique;
  plan::IslandMap by_machine;
};

Survey survey(int rank, const Introductions& all) {
  const int size = static_cast<int>(all.size());
  const bool host = all[0].device == DeviceKind::cpu;
  const auto map = [&](bool fabrics) -> plan::IslandMap {
    return {rank, size, host ? kMaxHostRanks : kMaxGpuRanks, [&](int a, int b) {
              const bool joined =
                  fabrics && all[a].clique.exists() && all[a].clique == all[b].clique;
              return (joined || are_local(all[a], all[b])) && all[a].island == all[b].island;
            }};
  };
  return {map(true), map(false)};
}

/// A network that calls `shared`, and keeps it.
Network share(const std::shared_ptr<const Network>& shared) {
  Network network = *shared;
  network.exchange = [shared](const MessageBatch& batch) { shared->exchange(batch); };
  return network;
}

/// Collective. It fails on all ranks or on none.
std::shared_ptr<runtime::Group> form_islands(const GroupConfig& config, const Member& member,
                                             bootstrap::Team& team, const Introductions& all,
                                             const plan::IslandMap& map,
                                             const std::shared_ptr<const Network>& network) {
  // The whole group reports the faults. Its messages never use the island.
  GroupConfig local = config;
  local.name = concat(config.name, "/island-", map.home());
  local.names = config.names.of_island(map.members(map.home()));
  local.given_global_ranks = 0;
  local.whole = all[0].token;
  local.settings.calls = Calls::collectives;
  local.settings.same_bits = true;  // None of the island's calls would use the switch.
  if (local.settings.log == LogLevel::fault) local.settings.log = LogLevel::off;

  const auto first_of = [&](int island) -> auto& { return all[map.members(island).front()]; };
  std::vector<bool> spans_machines(map.islands());
  for (int rank = 0; rank < map.size(); ++rank) {
    const int island = map.island_of(rank);
    if (!are_local(all[rank], first_of(island))) spans_machines[island] = true;
  }
  const auto gather = std::make_shared<IslandGather>(map, *network, member.timeout);
  const auto form_island = [&] {
    const int place = map.place_of(member.rank);
    const int size = map.size_of(map.home());
    if (spans_machines[map.home()])
      return form_on_fabric(local, {place, size, std::bind_front(&IslandGather::run, gather), {}});
    auto island = form_on_machine(local, place, size, first_of(map.home()));
    if (local.settings.log == LogLevel::off) island->log_fallback(config.settings);
    return island;
  };
  const auto finish = [&] {
    if (std::ranges::count(spans_machines, true) != 0) gather->finish_forming();
  };

  std::shared_ptr<runtime::Group> group;
  team.agree("forming the islands", [&] {
    try {
      group = std::make_shared<SpanningGroup>(config, member,
                                              std::make_shared<const plan::IslandMap>(map),
                                              form_island(), share(network));
    } catch (...) {
      finish();
      throw;
    }
    finish();
  });
  std::vector<os::ProcessName> processes;
  for (const Introduction& one : all) processes.push_back(one.process);
  group->health().set_processes(std::move(processes));
  return group;
}

void require_same_kinds(const Member& member, const Introductions& all) {
  for (int rank = 0; rank < member.size; ++rank) {
    const Introduction& mine = all[member.rank];
    if (all[rank].device != mine.device) {
      throw Error(ErrorCode::mismatch,
                  concat(member, ": the kind of device differs here and on ", member.names(rank)),
                  rank);
    }
    if (all[rank].calls != mine.calls) {
      throw Error(ErrorCode::mismatch,
                  concat(member, ": the option calls is ", mine.calls, " here, but ",
                         all[rank].calls, " on ", member.names(rank)),
                  rank);
    }
  }
}

Member network_member(const GroupConfig& config, const Network& network) {
  if (!network.exchange) return config.member(network.rank, network.size);
  require(network.size >= 1 && network.size <= kMaxNetworkRanks, "a network has from 1 to ",
          kMaxNetworkRanks, " ranks, not ", network.size);
  require(network.rank >= 0 && network.rank < network.size, "rank ", network.rank,
          " is not a rank of a network of ", network.size);
  Member member = config.member(0, 1);
  member.rank = network.rank;
  member.size = network.size;
  return member;
}

/// A thread that calls the network registers a progress hook, which lasts as long as the network.
void charge_callers(Network& network) {
  const auto step = std::make_shared<const progress::Hook>(network.progress);
  const auto charge = [&](auto& function) {
    function = [step, call = std::move(function)](const auto&... arguments) {
      progress::register_hook(step);
      call(arguments...);
    };
  };
  charge(network.all_gather);
  charge(network.exchange);
}

}  // namespace

std::shared_ptr<runtime::Group> connect(const GroupConfig& config, Network network,
                                        std::optional<os::Locality> locality) {
  if (network.exchange && network.progress) charge_callers(network);
  const Member member = network_member(config, network);
  const auto team = make_gather_team(member, network.all_gather);
  const Introductions all = team->gather_values(
      "introductions", [&] { return introduce(config, member.size, locality); });
  if (!network.exchange) return form_without_network(config, network, all);
  require_same_kinds(member, all);
  if (auto group = try_fabric(config, network, all)) return group;

  const auto [by_clique, by_machine] = survey(member.rank, all);
  if (by_machine.islands() == 1) return form_on_machine(config, member.rank, member.size, all[0]);

  // A clique says that links join its GPUs, but not that IMEX lets them share memory. One that has
  // all ranks has been tried.
  const auto shared = std::make_shared<const Network>(std::move(network));
  if (by_clique.islands() > 1 && by_clique.islands() < by_machine.islands()) {
    try {
      return form_islands(config, member, *team, all, by_clique, shared);
    } catch (const Error& error) {
      log(config.settings, LogLevel::setup, "the cliques cannot be islands: ", error.what());
    }
  }
  return form_islands(config, member, *team, all, by_machine, shared);
}

}  // namespace symmem::islands
