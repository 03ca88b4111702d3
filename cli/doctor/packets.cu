// The packets go through the group's own mailboxes, so they have the format, the instructions and
// the memory that a collective's have on this link.
#include "doctor/packets.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include <symmem/collective.hpp>
#include <symmem/device/collective.cuh>

#include "bench/timing.hpp"

namespace symmem::cli {
namespace {

using PacketData = device::Payload<std::uint32_t>;

/// A call uses each slot once, so it has as many rounds as its threads go into these.
constexpr auto kSlots = static_cast<unsigned>(device::most_packet_items(2, sizeof(std::uint32_t)));
constexpr unsigned kCheckingThreads = 256;
constexpr int kCheckingCalls = 8;
constexpr int kTimedCalls = 5;

struct ThreadTally {
  unsigned rounds;
  unsigned arrived;
  unsigned torn;
  unsigned awaited;
  std::uint32_t mask;
};

struct PacketExchange {
  GroupHandle group;
  void* tallies;  // A `ThreadTally` for each thread.
  Damage damage;
};

__device__ PacketData packet_data(int sender, std::uint64_t epoch, unsigned item) {
  PacketData data;
  for (int word = 0; word < static_cast<int>(arch::kPacketWords); ++word) {
    data[word] =
        packet_word(sender, static_cast<std::uint32_t>(epoch), item * arch::kPacketWords + word);
  }
  return data;
}

/// Sends this thread's packet of a round, and takes the peer's. False if that does not come.
__device__ bool exchange_packet(const device::Session& session, unsigned item, Damage damage,
                                ThreadTally& tally) {
  const int rank = session.group().rank;
  const int peer = 1 - rank;
  const device::Mailbox<std::uint32_t, 2> mailbox(session, item);

  PacketData data = packet_data(rank, session.epoch(), item);
  if (damage == Damage::torn) data[0] = packet_data(rank, session.epoch() - 2, item)[0];
  if (damage != Damage::dropped) mailbox.send(peer, data);

  const PacketData sent = packet_data(peer, session.epoch(), item);
  if (!mailbox.receive_from(peer, data)) {
    ++tally.awaited;
    return false;
  }
  bool whole = true;
  for (int word = 0; word < static_cast<int>(arch::kPacketWords); ++word)
    whole &= data[word] == sent[word];
  ++tally.arrived;
  if (!whole) ++tally.torn;
  return true;
}

/// One block, whose threads stop together at the first round that lacks a packet.
__global__ void exchange_packets(const __grid_constant__ PacketExchange parameter) {
  using device::Block;
  const PacketExchange& p = device::grid_constant(parameter);
  device::run_collective(p.group, [&](const device::Session& session) {
    session.announce();
    if (!Block::all(session.check_signature())) return false;

    ThreadTally& stored = static_cast<ThreadTally*>(p.tallies)[threadIdx.x];
    ThreadTally tally = stored;
    tally.mask = session.packet_flag().mask;
    bool complete = true;
    for (unsigned item = threadIdx.x; complete && item < kSlots; item += blockDim.x) {
      const Damage damage = item == kSlots / 2 ? p.damage : Damage::none;
      complete = Block::all(exchange_packet(session, item, damage, tally));
      if (complete) ++tally.rounds;
    }
    stored = tally;
    return complete;
  });
}

void add_up(std::span<const ThreadTally> threads, PacketTally& tally) {
  if (const std::uint32_t mask = threads[0].mask; mask != 0)
    tally.format = mask == arch::kWholePackets ? PacketFormat::whole : PacketFormat::halves;
  tally.rounds = threads[0].rounds;
  for (const ThreadTally& thread : threads) {
    tally.arrived += thread.arrived;
    tally.torn += thread.torn;
    tally.awaited += thread.awaited;
  }
}

}  // namespace

void exchange_packets_on_gpu(Group& group, StreamView stream, Damage damage, PacketTally& tally) {
  static_assert(kSlots % kCheckingThreads == 0 && kCheckingThreads % arch::kWarpSize == 0);
  const Memory memory =
      group.device().allocate(kCheckingThreads * sizeof(ThreadTally), MemoryKind::pinned_host);
  const std::span tallies = memory.span<ThreadTally>().host();
  std::ranges::fill(tallies, ThreadTally{});

  Collective collective(group, "exchange_packets", exchange_packets);
  const auto launch = [&](unsigned threads, Damage planted) {
    collective.launch(
        {.stream = stream, .count = kSlots, .blocks = 1, .threads = static_cast<int>(threads)},
        writes(AnySpan(memory.data(), memory.size(), DataType::uint8)), planted);
  };
  try {
    std::vector<double> seconds =
        time_on_gpu(group, stream, [&] { launch(arch::kWarpSize, Damage::none); }, kTimedCalls);
    std::ranges::sort(seconds);
    tally.latency_us = spread_of(seconds).median * arch::kWarpSize / kSlots;

    for (int call = 0; call < kCheckingCalls; ++call) {
      launch(kCheckingThreads, call == 0 ? damage : Damage::none);
      group.synchronize(stream);
    }
  } catch (const Error&) {
    add_up(tallies, tally);
    throw;
  }
  add_up(tallies, tally);
}

}  // namespace symmem::cli
