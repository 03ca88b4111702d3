// The data that a team moves in one round: a copy for each lane that can take a step.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/burst.cuh>
#include <symmem/device/copy.cuh>
#include <symmem/device/scope.cuh>
#include <symmem/device/vector.cuh>
#include <symmem/device/wait.cuh>

#include "collectives/send_recv/gpu/layout.hpp"
#include "collectives/send_recv/gpu/team.cuh"

namespace symmem::gpu::messages {

/// It has no initialisers, so that shared memory can hold it.
struct Copy {
  enum Kind : std::uint8_t {
    none,
    pack,    ///< Into packets,
    unpack,  ///< and out of them.
    plain,
    stage,    ///< From an operand into the pool,
    unstage,  ///< and out of that.
  };

  std::byte* to;
  const std::byte* from;
  arch::PacketFlag flag;  // Of packets.
  unsigned bytes;
  Kind kind;
  std::uint8_t peer;

  [[nodiscard]] __device__ bool uses_packets() const { return kind == pack || kind == unpack; }
};

inline constexpr unsigned kLongPartLoads =
    kLongPartBytes / device::Warp::kSize / sizeof(device::Vector);

/// A whole, aligned part. Operands pass through once, so they are marked to leave L2 first, and the
/// slots stay there.
template <Copy::Kind kKind>
__device__ __forceinline__ void copy_long_part(std::byte* to, const std::byte* from) {
  constexpr unsigned kWarp = device::Warp::kSize;
  const auto* source = reinterpret_cast<const device::Vector*>(from) + threadIdx.x % kWarp;
  auto* destination = reinterpret_cast<device::Vector*>(to) + threadIdx.x % kWarp;
  device::Vector vectors[kLongPartLoads];
#pragma unroll
  for (unsigned n = 0; n < kLongPartLoads; ++n) {
    vectors[n] =
        kKind == Copy::stage ? detail::isa::load_streaming(source + n * kWarp) : source[n * kWarp];
  }
#pragma unroll
  for (unsigned n = 0; n < kLongPartLoads; ++n) {
    if constexpr (kKind == Copy::unstage) {
      detail::isa::store_streaming(destination + n * kWarp, vectors[n]);
    } else {
      destination[n * kWarp] = vectors[n];
    }
  }
}

using PacketPart = device::Burst<8>;

/// A receiver has heard that the sender has stored all the packets. False after a fault.
inline __device__ __noinline__ bool copy_packets(const GroupHandle& group, const Copy& copy,
                                                 unsigned offset) {
  const unsigned bytes = copy.bytes - offset;
  PacketPart part;
  if (copy.kind == Copy::pack) {
    part.load(copy.from + offset, bytes);
    part.send(PacketPart::slots_at(device::as<PacketPart::Slot>(copy.to), offset), bytes,
              copy.flag);
    return true;
  }
  const auto* slots = PacketPart::slots_at(device::as<PacketPart::Slot>(copy.from), offset);
  const arch::PacketFlag flag = copy.flag;
  const auto arrived = [&] { return part.try_receive(slots, bytes, flag); };
  const bool ok = device::wait_until(group, copy.peer, arrived);
  if (!ok) part = {};  // Or a long wait would have to keep it.
  if (!device::Warp::all(ok)) return false;
  part.store(copy.to + offset, bytes);
  return true;
}

/// For one warp: any length and alignment.
inline __device__ __noinline__ void copy_any(std::byte* to, const std::byte* from, unsigned bytes) {
  device::copy<kLongPartLoads / 2>(device::Warp(), device::global(to), device::global(from), bytes);
}

__device__ __forceinline__ void copy_part(const Copy& copy, unsigned offset, unsigned bytes) {
  std::byte* to = device::global(copy.to + offset);
  const std::byte* from = device::global(copy.from + offset);
  const auto bits = reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
  if (bytes != kLongPartBytes || bits % sizeof(device::Vector) != 0) {
    copy_any(to, from, bytes);
  } else if (copy.kind == Copy::stage) {
    copy_long_part<Copy::stage>(to, from);
  } else if (copy.kind == Copy::unstage) {
    copy_long_part<Copy::unstage>(to, from);
  } else {
    copy_long_part<Copy::plain>(to, from);
  }
}

/// All the team's threads call it. The copies are cut into parts, which the warps take in turn.
/// False in a thread that met a fault.
[[nodiscard]] __device__ __forceinline__ bool make_copies(const GroupHandle& group,
                                                          const Team& team, const Copy* copies,
                                                          unsigned count) {
  unsigned part = team.warp();  // Counted from the start of `copy`.
  bool ok = true;
#pragma unroll 1
  for (const Copy* copy = copies; copy != copies + count; ++copy) {
    const bool packets = copy->uses_packets();
    const unsigned part_bytes = packets ? PacketPart::kBytes : kLongPartBytes;
    const unsigned parts = packets ? divide_up(copy->bytes, PacketPart::kBytes)
                                   : divide_up(copy->bytes, kLongPartBytes);
#pragma unroll 1
    for (; part < parts; part += team.warps()) {
      const unsigned offset = part * part_bytes;
      if (packets) {
        ok &= copy_packets(group, *copy, offset);
      } else {
        copy_part(*copy, offset, smaller(part_bytes, copy->bytes - offset));
      }
    }
    part -= parts;
  }
  return ok;
}

}  // namespace symmem::gpu::messages
