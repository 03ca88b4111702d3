#include "backend/gpu/driver/links.hpp"

#include <utility>

#include "backend/gpu/driver/host_memory.hpp"
#include "backend/gpu/driver/link_proof.hpp"
#include "backend/gpu/driver/mapper.hpp"
#include "backend/gpu/driver/sharing_mode.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"

namespace symmem::gpu {
namespace {

/// Collective. Both transports for PCIe keep their staging there.
void require_host_memory(Gpu& gpu, bootstrap::Team& team, const Settings& settings,
                         const std::string& reason) {
  if (team.spans_machines()) {
    fail(ErrorCode::unsupported, "a group that spans machines needs ", kDirectLink,
         " between all its GPUs, but ", reason);
  }
  if (team.size() == 1) return;
  const std::string need = concat("the group needs host memory, since ", reason, "; but there ");
  LinkFailure failure;
  try {
    failure = prove_host_memory(gpu, team, settings);
  } catch (const Error& error) {
    throw Error(error.code(), concat(need, "set-up failed: ", error.what()), error.peer());
  }
  if (failure) fail(ErrorCode::system, need, *failure);
}

}  // namespace

Links open_links(Gpu& gpu, bootstrap::Team& team, const Settings& settings) {
  SharingMode mode = agree_on_sharing_mode(gpu, team, settings);
  TopologyChoice choice = agree_on_topology(gpu, team, mode, settings);

  LinkFailure failure;
  const bool crosses_links = !mode.has_one_gpu() || choice.topology == Topology::pcie;
  if (team.size() > 1 && crosses_links && choice.topology != Topology::host_memory)
    failure = prove_peer_access(gpu, team, mode, settings);
  if (failure) choice = {Topology::host_memory, *failure};
  if (is_over_pcie(choice.topology)) {
    require_host_memory(gpu, team, settings, choice.reason);
    mode.multicast = false;
  }

  if (team.rank() == 0)
    log(settings, LogLevel::setup, "the topology is ", choice.topology, ": ", choice.reason);
  auto mapper = choice.topology == Topology::host_memory
                    ? make_host_memory_mapper(gpu, std::move(mode))
                    : make_mapper(gpu, std::move(mode), settings);
  return {std::move(choice), failure.has_value(), std::move(mapper)};
}

}  // namespace symmem::gpu
