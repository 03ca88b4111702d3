// Headers that lie in host memory. Not public.
//
// A GPU serves the reads of one line there one after another, so a grid that polled them would take
// a hundred microseconds. Only block 0 does, and it relays their words through the device's memory.
// One set of slots is enough, since a kernel fills it only once the kernel ahead has ended.
#pragma once

#include <symmem/device/session.cuh>

namespace symmem::detail {

template <int kWords>
struct Relayed {
  device::Header<kWords> header;
  bool arrived;
};

/// `Session::receive_header`, for every logical block of a grid.
template <int kWords>
__device__ __noinline__ Relayed<kWords> receive_by_relay(const device::Session session) {
  using device::Packet;
  device::Header<kWords> header{};
  if (!session.has_peer()) return {header, true};
  const GroupHandle& group = session.group();
  auto* slots = device::as<Packet>(group.internal.state->relayed_headers[device::Session::peer()]);

  if (session.block() == 0) {
    if (!session.receive_header(header)) return {header, false};
    isa::release_to_device();  // Passes on what the header has published, to the acquire below.
#pragma unroll
    for (int word = 0; word < kWords; ++word)
      device::store_packet(slots + word, {header.words[word], session.epoch()});
    return {header, true};
  }

  // It waits for this rank. Only block 0 can tell which peer is late, or disagrees.
  const bool arrived = session.wait([&] {
    bool complete = true;
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      const Packet packet = device::load_packet(slots + word);
      header.words[word] = packet.data;
      complete &= packet.flag == session.epoch();
    }
    return complete ? kNobody : group.rank;
  });
  isa::acquire(&slots->flag);
  return {header, arrived};
}

}  // namespace symmem::detail
