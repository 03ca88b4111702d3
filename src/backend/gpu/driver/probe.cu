#include "backend/gpu/driver/probe.hpp"

#include <symmem/device/arch/packet.cuh>

namespace symmem::gpu {
namespace {

using arch::DensePacket;
using device::bit_cast;

__device__ bool is_intact(ProbeVector seen, ProbeVector sent) {
  bool intact = true;
  for (int word = 0; word < 4; ++word) intact &= seen.words[word] == sent.words[word];
  return intact;
}

__global__ void send_probes(const __grid_constant__ ProbeJob job) {
  const auto receiver = static_cast<int>(blockIdx.x);
  const auto index = static_cast<int>(threadIdx.x);
  Probe& probe = job.probes[receiver][job.rank];
  arch::store_if(true, reinterpret_cast<DensePacket*>(&probe.packets[index]),
                 bit_cast<DensePacket>(probe_vector(job.rank, receiver, index)));
  probe.block[index] = probe_vector(job.rank, receiver, kProbeThreads + index);
  __threadfence_system();
}

__global__ void check_probes(const __grid_constant__ ProbeJob job) {
  const auto sender = static_cast<int>(blockIdx.x);
  const auto index = static_cast<int>(threadIdx.x);
  const Probe& probe = job.probes[job.rank][sender];
  const DensePacket packet =
      arch::load(reinterpret_cast<const DensePacket*>(&probe.packets[index]));
  const auto count = [](bool intact) { return __syncthreads_count(intact ? 1 : 0); };
  const int packets =
      count(is_intact(bit_cast<ProbeVector>(packet), probe_vector(sender, job.rank, index)));
  const int vectors =
      count(is_intact(probe.block[index], probe_vector(sender, job.rank, kProbeThreads + index)));
  if (index == 0) job.arrivals[sender] = {packets, vectors};
}

}  // namespace

const void* send_probes_kernel() { return reinterpret_cast<const void*>(&send_probes); }
const void* check_probes_kernel() { return reinterpret_cast<const void*>(&check_probes); }

}  // namespace symmem::gpu
