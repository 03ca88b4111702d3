// Any `plan::Exchange` of small pieces: senders push packets, and receivers unpack them. One link
// crossing and no fence. The thread that sends a word to a peer also receives that peer's word, so
// an all-to-all works in place.

#include "backend/cuda/protocols/exchange.cuh"
#include "backend/cuda/protocols/packets.cuh"
#include "backend/cuda/protocols/protocols.hpp"

namespace symmem::cuda {
namespace {

struct ExchangePackets {
  GroupHandle group;
  const std::byte* input;
  std::byte* output;
  unsigned stride;  // Slots for each sender.
  DeviceExchange exchange;
};

__global__ void __launch_bounds__(kMaxPacketThreads)
    exchange_packets(const __grid_constant__ ExchangePackets p) {
  await_stream();
  const GroupHandle& group = p.group;
  const unsigned items = group.size * p.stride;

  const auto fetch = [&](unsigned item) -> Outgoing {
    const int peer = rank_after(group, item / p.stride);
    const unsigned at = item % p.stride;
    const plan::Range piece = p.exchange.source(group.rank, peer);
    if (at * sizeof(Word) >= piece.bytes) return {};
    return {peer, slot_of(group, group.rank, at),
            load_word(p.input + piece.offset, piece.bytes, at * sizeof(Word))};
  };
  bool ok = false;
  const Call call =
      open_and_push(group, items, ok, fetch,
                    [](const Call& open, unsigned, const Outgoing& word) { send(open, word); });

  const device::Threads threads = interleaved_grid();
#pragma unroll 1
  for (unsigned item = threads.index; ok && item < items; item += threads.count) {
    const int peer = rank_after(group, item / p.stride);
    const unsigned at = item % p.stride;
    const plan::Range piece = p.exchange.destination(peer, group.rank);
    if (at * sizeof(Word) >= piece.bytes) continue;
    Word word = 0;
    ok = receive(call, peer, slot_of(group, peer, at), word);
    if (ok) store_word(p.output + piece.offset, piece.bytes, at * sizeof(Word), word);
  }
  call.close(ok);
}

}  // namespace

Protocol<plan::Exchange> load_packet_exchange(const Launcher& launcher) {
  const Kernel kernel = launcher.load_dependent(&exchange_packets);
  return [=](const backend::Collective& call, const plan::Exchange& exchange) {
    const int ranks = launcher.group.size;
    const std::size_t stride = packet_slots(exchange.places.longest);
    launcher.launch(kernel, launcher.spread_packets(stride * ranks), call,
                    ExchangePackets{{},
                                    call.input.data,
                                    call.output.data,
                                    static_cast<unsigned>(stride),
                                    DeviceExchange(exchange, ranks)});
  };
}

}  // namespace symmem::cuda
