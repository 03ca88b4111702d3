// Collectives through an NVSwitch (NVLS). Their signature must cover the buffer and the offset:
// once the headers agree, one multicast address then stands for every rank's operand.
#pragma once

#include <cstddef>

#include <symmem/device/multimem.cuh>
#include <symmem/device/session_barrier.cuh>
#include <symmem/operand.hpp>

namespace symmem::device {

/// The switch, at one multicast address. Kernels take its type as a parameter, so that tests can
/// supply one that loops over the peers. Before sm_90 no buffer has such an address.
struct NvSwitch {
  std::byte* address;

  template <class T>
  [[nodiscard]] __device__ Vector load_sum(std::size_t offset) const {
    if constexpr (multimem::kAvailable) return multimem::load_sum<T>(as<Vector>(address + offset));
    return {};
  }

  __device__ void store(std::size_t offset, Vector vector) const {
    if constexpr (multimem::kAvailable) multimem::store(as<Vector>(address + offset), vector);
  }

  __device__ static void fence() { multimem::fence(); }
};

template <class Switch>
struct Multicast {
  GroupHandle group;
  Switch fabric;
  Range range;       ///< This rank's work, within the multicast operand.
  std::byte* local;  ///< The other operand, if there is one.
};

/// A whole kernel: `store(offset, load(offset))` for the range's vectors, between the headers and
/// one barrier.
template <class Switch, class Load, class Store>
__device__ __forceinline__ void run_multicast(const Multicast<Switch>& p, bool writes_to_all,
                                              Load load, Store store) {
  run_collective(p.group, [&](const Session& session) {
    SessionBarrier barrier(session);
    session.announce();
    if (!Block::all(session.check_signature())) return false;

    constexpr unsigned kDepth = 4;
    const Threads threads = session.grid();
    const std::size_t stride = threads.count * sizeof(Vector);
    p.fabric.fence();  // Earlier kernels used the ordinary addresses.
#pragma unroll 1
    for (std::size_t at = threads.index * sizeof(Vector); at < p.range.bytes;
         at += kDepth * stride) {
      Vector vectors[kDepth]{};
#pragma unroll
      for (unsigned step = 0; step < kDepth; ++step) {
        if (at + step * stride < p.range.bytes) vectors[step] = load(at + step * stride);
      }
#pragma unroll
      for (unsigned step = 0; step < kDepth; ++step) {
        if (at + step * stride < p.range.bytes) store(at + step * stride, vectors[step]);
      }
    }
    p.fabric.fence();  // So will later ones.
    return writes_to_all ? barrier.publish_results() : barrier.release_operands();
  });
}

}  // namespace symmem::device
