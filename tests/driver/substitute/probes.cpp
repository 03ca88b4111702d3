// The kernels that try links, over links that may lose what is stored.

#include <cstring>

#include "backend/gpu/driver/probe.hpp"
#include "driver/substitute/state.hpp"

namespace symmem::substitute {
namespace {

using gpu::kProbeThreads;
using gpu::ProbeVector;

/// The GPU that holds these probes, or `kHost`.
int home_of(const gpu::Probe* probes, int ranks) {
  const CUdeviceptr address = gpu::device_pointer(probes);
  const auto* found = find_region(address);
  rule(found != nullptr && found->second.accessible &&
           address + ranks * sizeof(gpu::Probe) <= found->first + found->second.size,
       "a kernel can reach only what is mapped here");
  return found->second.physical ? found->second.physical->gpu : kHost;
}

ProbeVector& vector_at(gpu::Probe& probe, int index) {
  return index < kProbeThreads ? probe.packets[index] : probe.block[index - kProbeThreads];
}

}  // namespace

std::function<bool()> send_probes(const void* parameter, int ranks) {
  const auto job = *static_cast<const gpu::ProbeJob*>(parameter);
  std::vector<int> homes(ranks);
  for (int rank = 0; rank < ranks; ++rank) homes[rank] = home_of(job.probes[rank], ranks);
  return [=, from = current_context().gpu] {
    const auto drops = state().hardware.drops_stores;
    for (int rank = 0; rank < ranks; ++rank) {
      for (int index = 0; index < 2 * kProbeThreads; ++index) {
        if (drops && from != homes[rank] && drops(from, homes[rank], index * sizeof(ProbeVector)))
          continue;
        vector_at(job.probes[rank][job.rank], index) = gpu::probe_vector(job.rank, rank, index);
      }
    }
    return true;
  };
}

std::function<bool()> check_probes(const void* parameter, int ranks) {
  return [ranks, job = *static_cast<const gpu::ProbeJob*>(parameter)] {
    for (int rank = 0; rank < ranks; ++rank) {
      gpu::ProbeArrivals& arrivals = job.arrivals[rank] = {};
      for (int index = 0; index < 2 * kProbeThreads; ++index) {
        const ProbeVector sent = gpu::probe_vector(rank, job.rank, index);
        if (std::memcmp(&vector_at(job.probes[job.rank][rank], index), &sent, sizeof sent) == 0)
          ++(index < kProbeThreads ? arrivals.packets : arrivals.vectors);
      }
    }
    return true;
  };
}

}  // namespace symmem::substitute
