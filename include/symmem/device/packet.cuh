// Data that carries its own flag, so that it crosses a link once and needs no fence.
#pragma once

#include <cstdint>

#include <symmem/device/arch/isa.cuh>
#include <symmem/device/wait.cuh>

namespace symmem::device {

/// Stored and loaded in one relaxed access. Give each use of a slot a flag that it has not held
/// before, and reuse the slot only when its reader is known to be done.
///
/// A slot holds the data, and the flag XOR the data. So where a link delivers the two apart, a load
/// that finds the awaited flag still has the right data.
struct alignas(16) Packet {
  std::uint64_t data;
  std::uint64_t flag;
};

__device__ inline void store_packet(Packet* slot, Packet packet) {
  detail::isa::store_relaxed(slot, packet.data, packet.flag ^ packet.data);
}

__device__ inline Packet load_packet(const Packet* slot) {
  Packet packet{};
  detail::isa::load_relaxed(slot, packet.data, packet.flag);
  return {packet.data, packet.flag ^ packet.data};
}

/// Waits until `peer` has stored a packet with `flag` to `slot`, in this rank's memory.
[[nodiscard]] __device__ inline bool wait_packet(const GroupHandle& group, int peer,
                                                 const Packet* slot, std::uint64_t flag,
                                                 std::uint64_t& data) {
  return wait_until(group, peer, [&] {
    const Packet packet = load_packet(slot);
    data = packet.data;
    return packet.flag == flag;
  });
}

}  // namespace symmem::device
