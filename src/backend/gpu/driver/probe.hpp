// The kernels that try a group's links. Each rank has a `Probe` for every sender. Neither kernel
// waits: the ranks meet on the host between the two.
#pragma once

#include <cstdint>

#include <symmem/attributes.hpp>
#include <symmem/limits.hpp>

namespace symmem::gpu {

/// Both kernels have a block for each rank, and in it a thread for each packet and vector.
inline constexpr int kProbeThreads = 256;

struct alignas(16) ProbeVector {
  std::uint32_t words[4];
};

struct Probe {
  ProbeVector packets[kProbeThreads];  // Stored and loaded as the collectives' packets are.
  ProbeVector block[kProbeThreads];    // And these as their bulk data is.
};

/// What `sender` stores for `receiver` at `index`, counting on from the packets into the block. No
/// word is zero, and no two in a group are equal.
SYMMEM_HOST_DEVICE constexpr ProbeVector probe_vector(int sender, int receiver, int index) {
  constexpr std::uint32_t kScatter = 0x9E37'79B1;  // It is odd, so products stay distinct.
  const auto first = static_cast<std::uint32_t>(
      ((sender * kMaxGpuRanks + receiver) * 2 * kProbeThreads + index) * 4 + 1);
  return {
      {first * kScatter, (first + 1) * kScatter, (first + 2) * kScatter, (first + 3) * kScatter}};
}

/// How much of one sender's probe is intact.
struct ProbeArrivals {
  int packets;
  int vectors;
};

struct ProbeJob {
  Probe* probes[kMaxGpuRanks];  // By receiver, and then by sender.
  int rank;
  ProbeArrivals* arrivals;  // By sender.
};

const void* send_probes_kernel();
const void* check_probes_kernel();

}  // namespace symmem::gpu
