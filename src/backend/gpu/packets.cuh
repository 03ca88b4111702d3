// What the packet protocols share. They touch no memory of a peer's but its packet slots, so only
// block 0 checks the headers, and does so while the data is on its way.
//
// A thread pushes all its items, and then receives them. The block that receives a word has the
// index of the block that pushed it.
#pragma once

#include <symmem/device/accumulator.cuh>

#include <symmem/device/session.cuh>
#include "backend/gpu/unaligned.cuh"
#include "plan/partition.hpp"

namespace symmem::gpu {

/// The slot for a sender's word `at`. A warp's stores are contiguous, and a thread finds the other
/// senders' words at constant offsets.
__device__ inline unsigned slot_of(const GroupHandle& group, int sender, unsigned at) {
  return (at / kPacketRun * group.size + sender) * kPacketRun + at % kPacketRun;
}

/// A word on its way to one of a peer's slots.
struct Outgoing {
  int peer = detail::kNobody;
  unsigned slot = 0;
  Word data = 0;
};

__device__ inline void send(const Session& call, const Outgoing& outgoing) {
  if (outgoing.peer == detail::kNobody) return;
  call.send(call.slots(workspace(call.group(), outgoing.peer)) + outgoing.slot, outgoing.data);
}

/// Sends a word to each of `ranks` but this one.
template <int kWidth>
__device__ __forceinline__ void send_to_all(const Session& call, plan::Ranks ranks, unsigned slot,
                                            Word data) {
  const GroupHandle& group = call.group();
#pragma unroll 1
  for (int first = 1; first < group.size; first += kWidth - 1) {
#pragma unroll
    for (int step = first; step < first + kWidth - 1; ++step) {
      const int peer = rank_after(group, step);
      if (step < group.size && ranks.contains(peer))
        call.send(call.slots(workspace(group, peer)) + slot, data);
    }
  }
}

/// The items that the grid's threads share, in each half of a packet kernel.
struct Items {
  unsigned pushed;
  unsigned received;
};

/// A whole kernel: `push(call, item, fetch(item))` for each item, and then `receive(call, item)`.
/// Every fetch runs one step ahead: the first overlaps drawing the epoch.
///
/// `receive` returns false if a wait does. It must not have written an operand by then, since after
/// a recall the leader starts that item again.
template <class Fetch, class Push, class Receive>
__device__ __forceinline__ void run_packets(const GroupHandle& group, Items items, Fetch fetch,
                                            Push push, Receive receive) {
  await_stream();
  const device::Threads threads = interleaved_grid(blockIdx.x);
  unsigned pushed = threads.index;
  unsigned received = threads.index;
  decltype(fetch(0U)) next{};
  if (pushed < items.pushed) next = fetch(pushed);

  Session call(group);
  if (!call) return;
  call.announce();
  const auto cursor = [&] { return &workspace(group).cursors[call.block()][threadIdx.x]; };
#pragma unroll 1
  while (true) {
#pragma unroll 1
    for (; pushed < items.pushed; pushed += threads.count) {
      const auto current = next;
      if (pushed + threads.count < items.pushed) next = fetch(pushed + threads.count);
      push(call, pushed, current);
    }
    bool ok = call.block() != 0 || call.check_signature();
    detail::jitter(group);

#pragma unroll 1
    while (ok && received < items.received) {
      ok = receive(call, received);
      if (ok) received += threads.count;
    }
    const auto note_progress = [&] {
      device::store_flag(cursor(), received, std::memory_order_relaxed);
    };
    if (!call.close(ok, note_progress)) [[likely]] {
      return;
    }

    const unsigned first = interleaved_grid(call.block()).index;
    pushed = call.resumes() ? items.pushed : first;
    received = call.resumes() ? device::load_flag(cursor(), std::memory_order_relaxed) : first;
    next = pushed < items.pushed ? fetch(pushed) : decltype(next){};
  }
}

[[nodiscard]] __device__ inline bool receive(const Session& call, int peer, unsigned slot,
                                             Word& data) {
  return call.wait([&] {
    const Packet packet = device::load_packet(call.slots(workspace(call.group())) + slot);
    data = packet.data;
    return call.is_current(packet) ? detail::kNobody : peer;
  });
}

/// Folds each source's word `at` into `word`, which holds this rank's own. It polls `kWidth`
/// sources at once.
template <class T, int kWidth>
[[nodiscard]] __device__ __forceinline__ bool fold(const Session& call, plan::Ranks sources,
                                                   unsigned at, ReduceOp op, Word& word) {
  const GroupHandle& group = call.group();
  device::Accumulator<T, Word> accumulator(0, op);
#pragma unroll 1
  for (int first = sources.first; first < sources.end(); first += kWidth) {
    const Packet* slots = call.slots(workspace(group)) + slot_of(group, first, at);
    Word words[kWidth];
    const bool arrived = call.wait([&] {
      int awaited = detail::kNobody;
      Packet packets[kWidth];
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) {
        const bool remote = first + lane < sources.end() && first + lane != group.rank;
        packets[lane] = remote ? device::load_packet(slots + lane * kPacketRun) : call.stamp(word);
      }
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) {
        words[lane] = packets[lane].data;
        if (!call.is_current(packets[lane])) awaited = first + lane;
      }
      return awaited;
    });
    if (!arrived) return false;

    if (first == sources.first) {
      accumulator = device::Accumulator<T, Word>(words[0], op);
    } else {
      accumulator.add(words[0]);
    }
#pragma unroll
    for (int lane = 1; lane < kWidth; ++lane) {
      if (first + lane < sources.end()) accumulator.add(words[lane]);
    }
  }
  word = accumulator.result();
  return true;
}

}  // namespace symmem::gpu
