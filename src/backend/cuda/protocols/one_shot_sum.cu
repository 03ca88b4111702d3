// packet_all_reduce.cu for the usual sums, in dense packets. A call this small is bound by the
// instructions of one warp, so the group's size is a constant and the host works out the addresses.

#include <cstddef>
#include <span>

#include "backend/cuda/protocols/packets.cuh"
#include "backend/cuda/protocols/protocols.hpp"
#include "backend/cuda/protocols/usual_sums.cuh"

namespace symmem::cuda {
namespace one_shot_sum {
namespace {

/// A warp's triples span three rows of the message, so that each of its accesses is contiguous.
constexpr unsigned kRowBytes = kPacketRun * sizeof(unsigned);

/// The triples that hold any of a message.
unsigned count_triples(std::size_t bytes) {
  const std::size_t rest = divide_up(bytes % (3 * kRowBytes), sizeof(unsigned));
  return bytes / (3 * kRowBytes) * kPacketRun + smaller<std::size_t>(rest, kPacketRun);
}

struct Parameters {
  GroupHandle group;
  const std::byte* input;
  std::byte* output;
  unsigned bytes;
  unsigned triples;
  Packet* outboxes[kMostUsualRanks - 1];  // This rank's first slot on each peer.
};

__device__ unsigned offset_of(unsigned triple, unsigned row) {
  return (triple / kPacketRun * 3 + row) * kRowBytes + triple % kPacketRun * sizeof(unsigned);
}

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

/// `slot_of` for rank 0.
template <int kRanks>
__device__ unsigned first_slot(unsigned triple) {
  return triple / kPacketRun * kRanks * kPacketRun + triple % kPacketRun;
}

/// Replaces this rank's triple by the sum of all ranks'.
template <class T, int kRanks>
[[nodiscard]] __device__ __forceinline__ bool sum(const Call& call, unsigned triple, Triple& data) {
  const Packet* slots = call.slots(workspace(call.group())) + first_slot<kRanks>(triple);
  Packet packets[kRanks];
#pragma unroll
  for (Packet& packet : packets) packet = call.stamp(data);

  const bool arrived = call.wait([&] {
    int awaited = detail::kNobody;
#pragma unroll
    for (int rank = 0; rank < kRanks; ++rank) {
      if (rank != call.group().rank) packets[rank] = device::load_packet(slots + rank * kPacketRun);
    }
#pragma unroll
    for (int rank = 0; rank < kRanks; ++rank) {
      if (!call.is_current_dense(packets[rank])) awaited = rank;
    }
    return awaited;
  });

  device::Accumulator<T, Triple> total(triple_in(packets[0]));
#pragma unroll
  for (int rank = 1; rank < kRanks; ++rank) total.add(triple_in(packets[rank]));
  data = total.result();
  return arrived;
}

/// `kAligned`: this rank's operands, and their length, are multiples of 4 bytes.
template <class T, int kRanks, bool kAligned>
__global__ void __launch_bounds__(kMaxPacketThreads)
    sum_in_one_shot(const __grid_constant__ Parameters p) {
  await_stream();
  const auto fetch = [&](unsigned triple) { return load_triple<kAligned>(p, triple); };
  const auto push = [&](const Call& open, unsigned triple, Triple data) {
    const unsigned slot = open.set() * kPacketSlots + first_slot<kRanks>(triple);
#pragma unroll
    for (int peer = 0; peer < kRanks - 1; ++peer) open.send(p.outboxes[peer] + slot, data);
  };
  bool ok = false;
  const Call call = open_and_push(p.group, p.triples, ok, fetch, push);

  const device::Threads threads = interleaved_grid();
#pragma unroll 1
  for (unsigned triple = threads.index; ok && triple < p.triples; triple += threads.count) {
    Triple data = fetch(triple);
    ok = sum<T, kRanks>(call, triple, data);
    if (ok) store_triple<kAligned>(p, triple, data);
  }
  call.close(ok);
}

}  // namespace
}  // namespace one_shot_sum

Protocol<plan::Reduction> load_one_shot_sum(const Launcher& launcher,
                                            std::span<std::byte* const> workspaces) {
  using namespace one_shot_sum;
  const int rank = launcher.group.rank;
  const int ranks = launcher.group.size;
  if (!is_usual_size(ranks)) return {};

  const UsualKernels kernels(launcher, []<class T>(T, auto size, auto aligned) {
    return &sum_in_one_shot<T, decltype(size)::value, decltype(aligned)::value>;
  });
  Parameters common{};
  for (int step = 1; step < ranks; ++step) {
    std::byte* slots = workspaces[(rank + step) % ranks] + offsetof(Workspace, packets);
    common.outboxes[step - 1] = reinterpret_cast<Packet*>(slots) + rank * kPacketRun;
  }

  return [=](const backend::Collective& call, const plan::Reduction& reduction) {
    Parameters p = common;
    p.input = call.input.data;
    p.output = call.output.data;
    p.bytes = static_cast<unsigned>(reduction.slices.total);
    p.triples = count_triples(p.bytes);
    launcher.launch(kernels.choose(call, reduction, sizeof(unsigned)),
                    launcher.spread_packets(p.triples), call, p);
  };
}

}  // namespace symmem::cuda
