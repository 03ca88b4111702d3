// The format of the collectives' packets, which depends on what a link stores atomically.
#pragma once

#include <cstdint>

#include <symmem/device/arch/isa.cuh>
#include <symmem/device/arch/parameters.hpp>
#include <symmem/device/vector.cuh>

namespace symmem::arch {

using PacketWords = device::Array<std::uint32_t, kPacketWords>;

/// What the packets of one use of some slots carry. A link keeps either all 16 bytes of a packet
/// whole or only each half, and `GroupHandle` has the `mask` for it:
///
///     whole   word 0 | word 1                  | word 2 | flag
///     halves  word 0 | low of word 1, and flag | word 2 | high of word 1, and flag
///
/// A mask picks bits from two words in one instruction, so the same code serves both.
struct PacketFlag {
  std::uint32_t bits;
  std::uint32_t mask;

  /// It is odd, unlike a cleared slot's, and repeats after `last_use(mask)`.
  [[nodiscard]] __device__ static PacketFlag of(std::uint64_t use, std::uint32_t mask) {
    const auto odd = static_cast<std::uint32_t>(use) * 2 + 1;
    return {PacketFlag{0, mask}.pick(odd, odd << 16), mask};
  }

  [[nodiscard]] __device__ std::uint32_t pick(std::uint32_t masked, std::uint32_t rest) const {
    return (masked & mask) | (rest & ~mask);
  }
};

/// 12 bytes of data, and a flag that vouches for them.
struct alignas(kPacketBytes) DensePacket {
  std::uint32_t raw[4];

  [[nodiscard]] __device__ static DensePacket of(PacketWords words, PacketFlag flag) {
    return {{words[0], flag.pick(words[1], flag.bits), words[2], flag.pick(flag.bits, words[1])}};
  }
  [[nodiscard]] __device__ PacketWords data(PacketFlag flag) const {
    return {{raw[0], flag.pick(raw[1], raw[3]), raw[2]}};
  }
  [[nodiscard]] __device__ bool has_flag(PacketFlag flag) const {
    return flag.pick(raw[3], raw[1]) == flag.bits;
  }
};

// Both are relaxed.

__device__ inline void store_if(bool wanted, DensePacket* slot, DensePacket packet) {
  const auto halves = device::bit_cast<ulonglong2>(packet);
  detail::isa::store_relaxed_if(wanted, slot, halves.x, halves.y);
}

__device__ inline DensePacket load(const DensePacket* slot) {
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  detail::isa::load_relaxed(slot, low, high);
  return device::bit_cast<DensePacket>(ulonglong2{low, high});
}

}  // namespace symmem::arch
