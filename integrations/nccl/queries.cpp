// The calls that ask what the library and a communicator are.
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <functional>
#include <string>

#include "registry.hpp"
#include "result.hpp"

namespace symmem::nccl {
namespace {

/// Programs choose their calls by this. 2.29.7 promises `ncclCommSuspend`. At 2.30.4 vLLM would run
/// DeepEP's kernels, which need NCCL's device API.
constexpr int kVersion = NCCL_VERSION(2, 29, 7);

/// Calls that return a team cannot return an error. They give a team of no ranks, as NCCL does.
ncclTeam_t world_of(const char* function, ncclComm_t comm) {
  ncclTeam_t world{};
  guarded(function, [&] {
    const Shared communicator = communicators().get(comm);
    world = {communicator->identity().size, communicator->identity().rank, 1};
  });
  return world;
}

int world_rank(const char* function, ncclComm_t comm, ncclTeam_t team, int rank) {
  const ncclTeam_t world = world_of(function, comm);
  return world.nRanks != 0 ? world.rank + (rank - team.rank) * team.stride : -1;
}

}  // namespace
}  // namespace symmem::nccl

using namespace symmem;
using namespace symmem::nccl;

extern "C" {

ncclResult_t ncclGetVersion(int* version) {
  return guarded(__func__, [&] { out(version, "the version") = kVersion; });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* size) {
  return guarded(__func__,
                 [&] { out(size, "the count") = communicators().get(comm)->identity().size; });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return guarded(__func__,
                 [&] { out(rank, "the rank") = communicators().get(comm)->identity().rank; });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return guarded(__func__, [&] {
    out(device, "the device") = communicators().get(comm)->identity().device.ordinal();
  });
}

ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t* properties) {
  return guarded(__func__, [&] {
    const Shared communicator = communicators().get(comm);
    const Communicator::Identity& self = communicator->identity();
    const ncclCommProperties_t& given = out(properties, "the properties");
    require(given.magic == NCCL_API_MAGIC,
            "the properties must start as NCCL_COMM_PROPERTIES_INITIALIZER");

    ncclCommProperties_t all;
    std::memset(&all, 0, sizeof all);  // Older layouts have fields where this one has padding.
    all.size = given.size;
    all.magic = given.magic;
    all.version = given.version;
    all.rank = self.rank;
    all.nRanks = self.size;
    all.cudaDev = self.device.ordinal();
    all.nvmlDev = -1;
    all.nLsaTeams = 1;
    all.hostRmaSupport = true;
    all.commHash = std::hash<std::string>()(self.id.job());
    std::memcpy(properties, &all, std::min(given.size, sizeof all));
  });
}

// All ranks can load from and store to each other. So the LSA team is the world, and a rail, which
// has one rank of each LSA team, is this rank alone.

ncclTeam_t ncclTeamWorld(ncclComm_t comm) { return world_of(__func__, comm); }

ncclTeam_t ncclTeamLsa(ncclComm_t comm) { return world_of(__func__, comm); }

ncclTeam_t ncclTeamRail(ncclComm_t comm) {
  const int size = world_of(__func__, comm).nRanks;
  return {std::min(size, 1), 0, size};
}

int ncclTeamRankToWorld(ncclComm_t comm, ncclTeam_t team, int rank) {
  return world_rank(__func__, comm, team, rank);
}

int ncclTeamRankToLsa(ncclComm_t comm, ncclTeam_t team, int rank) {
  return world_rank(__func__, comm, team, rank);
}

}  // extern "C"
