// Any `plan::Exchange` of small pieces: senders push packets, and receivers unpack them. One link
// crossing and no fence. The thread that sends a word to a peer also receives that peer's word, so
// an all-to-all works in place.

#include "backend/gpu/packets.cuh"
#include "backend/gpu/protocols.hpp"
#include "collectives/exchange/gpu/exchange.cuh"

namespace symmem::gpu {
namespace {

struct ExchangePackets {
  GroupHandle group;
  const std::byte* input;
  std::byte* output;
  unsigned stride;  // Items for each peer.
  DeviceExchange exchange;
};

__global__ void __launch_bounds__(kMaxPacketThreads, 1)
    exchange_packets(const __grid_constant__ ExchangePackets p) {
  const GroupHandle& group = p.group;
  const unsigned items = group.size * p.stride;

  const auto fetch = [&](unsigned item) -> Outgoing {
    const int peer = rank_after(group, item / p.stride);
    const unsigned at = item % p.stride;
    const Range piece = p.exchange.source(group.rank, peer);
    if (at * sizeof(Word) >= piece.bytes) return {};
    return {peer, slot_of(group, group.rank, at),
            load_word(p.input + piece.offset, piece.bytes, at * sizeof(Word))};
  };
  const auto push = [](const Session& call, unsigned, const Outgoing& word) { send(call, word); };
  const auto unpack = [&](const Session& call, unsigned item) {
    const int peer = rank_after(group, item / p.stride);
    const unsigned at = item % p.stride;
    const Range piece = p.exchange.destination(peer, group.rank);
    if (at * sizeof(Word) >= piece.bytes) return true;
    Word word = 0;
    if (!receive(call, peer, slot_of(group, peer, at), word)) return false;
    store_word(p.output + piece.offset, piece.bytes, at * sizeof(Word), word);
    return true;
  };
  run_packets(group, {items, items}, fetch, push, unpack);
}

}  // namespace

Protocol<plan::Exchange> load_packet_exchange(const Launcher& launcher) {
  const Kernel kernel = launcher.load_dependent(&exchange_packets);
  return [=](const backend::Collective& call, const plan::Exchange& exchange) {
    const int ranks = launcher.group.size;
    const auto [grid, stride] =
        launcher.spread_pieces(packet_slots(exchange.places.longest), ranks);
    launcher.launch(
        kernel, grid, call,
        ExchangePackets{
            {}, call.input.data, call.output.data, stride, DeviceExchange(exchange, ranks)});
  };
}

}  // namespace symmem::gpu
