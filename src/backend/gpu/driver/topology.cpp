#include "backend/gpu/driver/topology.hpp"

#include <algorithm>
#include <array>
#include <bitset>
#include <span>
#include <vector>

#include <symmem/limits.hpp>

#include "base/concat.hpp"

namespace symmem::gpu {
namespace {

/// The weakest first.
constexpr std::array kLinkKinds{Topology::host_memory, Topology::pcie, Topology::shared_gpu,
                                Topology::nvlink, Topology::nvswitch};

/// What is true of two ranks that have such a link.
std::string describe_pair(Topology link) {
  switch (link) {
    case Topology::host_memory: return "have no peer access to each other's GPUs";
    case Topology::pcie:
      return concat("are on GPUs that the driver shows no ", kDirectLink, " between");
    case Topology::shared_gpu: return "share a GPU";
    case Topology::nvlink: return concat("are on GPUs that ", kDirectLink, " joins directly");
    default: return "are on NVSwitches, as all ranks are";
  }
}

/// What a rank can find out alone.
struct LinkSurvey {
  PeerLinks peer_links;
  std::bitset<kMaxGpuRanks> inaccessible;  // The ranks whose GPUs it sees and cannot access.
};

bool leads_to(const PeerLinks& from, const PeerLinks& to) {
  return std::ranges::count(std::span(from.far_ends).first(from.direct), to.own) != 0;
}

/// For two different GPUs.
Topology link_of(const PeerLinks& first, const PeerLinks& second, bool peer_access) {
  if (!peer_access) return Topology::host_memory;
  if (first.reach_a_switch && second.reach_a_switch) return Topology::nvswitch;
  return leads_to(first, second) && leads_to(second, first) ? Topology::nvlink : Topology::pcie;
}

LinkSurvey survey_links(Gpu& gpu, const SharingMode& mode) {
  if (mode.has_one_gpu()) return {};  // NVML is slow to start.
  LinkSurvey survey{gpu.peer_links(), {}};
  for (std::size_t rank = 0; rank < mode.locations.size(); ++rank) {
    Gpu* peer = gpu.process().find_gpu(mode.locations[rank].gpu);
    survey.inaccessible[rank] = peer != nullptr && !gpu.can_access(*peer).available;
  }
  // Another machine's GPUs have the same PCI addresses as this one's.
  if (mode.spans_machines) survey.peer_links.direct = 0;
  return survey;
}

TopologyChoice weakest_pair(const SharingMode& mode, const std::vector<LinkSurvey>& all) {
  const auto link = [&](std::size_t a, std::size_t b) {
    if (mode.locations[a].shares_gpu_with(mode.locations[b])) return Topology::shared_gpu;
    return link_of(all[a].peer_links, all[b].peer_links,
                   !all[a].inaccessible[b] && !all[b].inaccessible[a]);
  };
  for (const Topology topology : kLinkKinds) {
    for (std::size_t b = 0; b < all.size(); ++b) {
      for (std::size_t a = 0; a < b; ++a) {
        if (link(a, b) == topology)
          return {topology, concat("ranks ", a, " and ", b, " ", describe_pair(topology))};
      }
    }
  }
  return {Topology::separate_gpus, "the group has one rank"};
}

}  // namespace

TopologyChoice agree_on_topology(Gpu& gpu, bootstrap::Team& team, const SharingMode& mode,
                                 const Settings& settings) {
  const std::string setting = concat("SYMMEM_PEER_ACCESS is ", settings.peer_access);
  if (settings.peer_access == PeerAccess::off) return {Topology::host_memory, setting};

  TopologyChoice choice = weakest_pair(
      mode, team.gather_values("survey the links", [&] { return survey_links(gpu, mode); }));
  if (settings.peer_access == PeerAccess::pcie && !is_over_pcie(choice.topology))
    return {Topology::pcie, setting};
  return choice;
}

}  // namespace symmem::gpu

namespace symmem::backend {

Topology link_between(Device& first, Device& second) {
  if (&first == &second) return Topology::shared_gpu;
  return gpu::link_of(static_cast<gpu::Gpu&>(first).peer_links(),
                      static_cast<gpu::Gpu&>(second).peer_links(),
                      first.can_access(second).available && second.can_access(first).available);
}

}  // namespace symmem::backend
