// What the usual sums in dense packets share. A call this small is bound by the instructions of one
// warp, so the group's size is a constant and the host works out the addresses.
#pragma once

#include <cstddef>
#include <span>

#include "backend/gpu/packets.cuh"
#include "backend/gpu/protocols.hpp"

namespace symmem::gpu::dense {

/// A warp's triples span three rows of the message, so that each of its accesses is contiguous.
inline constexpr unsigned kRowBytes = kPacketRun * sizeof(unsigned);
inline constexpr unsigned kRunBytes = 3 * kRowBytes;

/// An item's first triple or slot, where each warp's items share `runs` runs of them.
__device__ inline unsigned first_of(unsigned item, unsigned runs) {
  return item / kPacketRun * runs * kPacketRun + item % kPacketRun;
}

struct Parameters {
  /// What all calls of a group share.
  Parameters(const GroupHandle& handle, std::span<std::byte* const> workspaces) {
    for (int step = 1; step < handle.size; ++step) {
      std::byte* peer = workspaces[(handle.rank + step) % handle.size];
      outboxes[step - 1] =
          reinterpret_cast<Packet*>(peer + offsetof(Workspace, packets)) + handle.rank * kPacketRun;
    }
  }

  /// For a call in which each warp takes `runs` runs of triples at a time.
  [[nodiscard]] Parameters with(const backend::Collective& call, std::size_t length,
                                unsigned runs) const {
    Parameters p = *this;
    p.input = call.input.data;
    p.output = call.output.data;
    p.bytes = static_cast<unsigned>(length);
    const std::size_t rest = divide_up(length % (runs * kRunBytes), sizeof(unsigned));
    p.items = p.bytes / (runs * kRunBytes) * kPacketRun + smaller<std::size_t>(rest, kPacketRun);
    return p;
  }

  GroupHandle group{};
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  unsigned bytes = 0;
  unsigned items = 0;  // A thread takes one at a time: its triple of each of those runs.
  Packet* outboxes[kMostUsualRanks - 1] = {};  // This rank's first slot on each peer.
};

__device__ inline unsigned offset_of(unsigned triple, unsigned row) {
  return triple / kPacketRun * kRunBytes + row * kRowBytes + triple % kPacketRun * sizeof(unsigned);
}

/// `kAligned`: this rank's operands, and their length, are multiples of 4 bytes.
template <bool kAligned>
__device__ Triple load_triple(const Parameters& p, unsigned triple) {
  const auto load = [&](unsigned row) {
    const unsigned offset = offset_of(triple, row);
    if constexpr (kAligned) return offset < p.bytes ? *detail::as<unsigned>(p.input + offset) : 0;
    return load_word<unsigned>(p.input, p.bytes, offset);
  };
  return {load(0), load(1), load(2)};
}

template <bool kAligned>
__device__ void store_triple(const Parameters& p, unsigned triple, Triple data) {
  const auto store = [&](unsigned row, unsigned word) {
    const unsigned offset = offset_of(triple, row);
    if constexpr (!kAligned) {
      store_word(p.output, p.bytes, offset, word);
    } else if (offset < p.bytes) {
      *detail::as<unsigned>(p.output + offset) = word;
    }
  };
  store(0, data.x);
  store(1, data.y);
  store(2, data.z);
}

/// Sends to the rank `step` after this one. `slot` is rank 0's; the others' follow a run apart.
__device__ inline void send(const Session& call, const Parameters& p, int step, unsigned slot,
                            Triple data) {
  call.send(p.outboxes[step - 1] + static_cast<unsigned>(call.set() * kPacketSlots + slot), data);
}

template <int kRanks>
__device__ void send_to_peers(const Session& call, const Parameters& p, unsigned slot,
                              Triple data) {
#pragma unroll
  for (int step = 1; step < kRanks; ++step) send(call, p, step, slot, data);
}

/// Waits for every peer's triple. `mine` takes this rank's place among them.
template <Session::Awaited kAwaited, int kRanks>
[[nodiscard]] __device__ __forceinline__ bool receive(const Session& call, unsigned slot,
                                                      Triple mine, Packet (&packets)[kRanks]) {
  const Packet* slots = call.slots(workspace(call.group())) + slot;
  return call.wait<kAwaited>([&] {
    int awaited = detail::kNobody;
#pragma unroll
    for (int rank = 0; rank < kRanks; ++rank) {
      packets[rank] = call.stamp(mine);  // On each turn, so that none is live in the slow path.
      if (rank != call.group().rank) packets[rank] = device::load_packet(slots + rank * kPacketRun);
    }
#pragma unroll
    for (int rank = 0; rank < kRanks; ++rank) {
      if (!call.is_current_dense(packets[rank])) awaited = rank;
    }
    return awaited;
  });
}

/// Replaces this rank's triple by the sum of all ranks'.
template <class T, int kRanks>
[[nodiscard]] __device__ __forceinline__ bool sum(const Session& call, unsigned slot,
                                                  Triple& data) {
  Packet packets[kRanks];
  if (!receive<Session::Awaited::packets>(call, slot, data, packets)) return false;

  device::Accumulator<T, Triple> total(triple_in(packets[0]));
#pragma unroll
  for (int rank = 1; rank < kRanks; ++rank) total.add(triple_in(packets[rank]));
  data = total.result();
  return true;
}

}  // namespace symmem::gpu::dense
