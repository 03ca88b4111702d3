#include "backend/gpu/nvidia/links.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backend/gpu/nvidia/host_memory.hpp"
#include "backend/gpu/nvidia/mapper.hpp"
#include "backend/gpu/nvidia/sharing_mode.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"

namespace symmem::gpu {
namespace {

/// Skips the GPUs that this process cannot see.
bool has_peer_access(Gpu& gpu, const SharingMode& mode) {
  return std::ranges::all_of(mode.locations, [&](const RankLocation& location) {
    Gpu* peer = gpu.process().find_gpu(location.gpu);
    return peer == nullptr || gpu.can_access(*peer).available;
  });
}

bool share_a_gpu(const SharingMode& mode) {
  return std::ranges::any_of(mode.locations, [&](const RankLocation& one) {
    return std::ranges::count_if(mode.locations, [&](const RankLocation& other) {
             return std::memcmp(&one.gpu, &other.gpu, sizeof(CUuuid)) == 0;
           }) > 1;
  });
}

Topology agree_on_topology(Gpu& gpu, bootstrap::Team& team, const SharingMode& mode,
                           const Settings& settings) {
  const auto access =
      team.gather_values("check peer access", [&] { return has_peer_access(gpu, mode) ? 1 : 0; });
  if (settings.peer_access == PeerAccess::off || std::ranges::count(access, 0) != 0)
    return Topology::host_memory;
  if (settings.peer_access == PeerAccess::pcie) return Topology::pcie;
  return share_a_gpu(mode) ? Topology::shared_gpu : Topology::separate_gpus;
}

}  // namespace

Links open_links(Gpu& gpu, bootstrap::Team& team, const Settings& settings) {
  SharingMode mode = agree_on_sharing_mode(gpu, team, settings);
  const Topology topology = agree_on_topology(gpu, team, mode, settings);
  if (team.rank() == 0) log(settings, LogLevel::setup, "the topology is ", topology);
  if (is_over_pcie(topology)) {
    if (mode.spans_machines)
      fail(ErrorCode::unsupported, "a group that spans machines cannot share host memory");
    mode.multicast = false;
  }
  return {topology, topology == Topology::host_memory
                        ? make_host_memory_mapper(gpu, std::move(mode))
                        : make_mapper(gpu, std::move(mode), settings)};
}

}  // namespace symmem::gpu
