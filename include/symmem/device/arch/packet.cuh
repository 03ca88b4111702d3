// The format of the collectives' packets, which depends on what a link stores atomically.
#pragma once

#include <cstdint>

#include <symmem/device/arch/parameters.hpp>
#include <symmem/device/arch/ptx.cuh>
#include <symmem/device/vector.cuh>

namespace symmem::arch {

using PacketWords = device::Array<std::uint32_t, kPacketWords>;

/// NVLink and L2 keep 16 bytes whole, so one flag vouches for 12 bytes of data.
struct alignas(kPacketBytes) DensePacket {
  PacketWords words;
  std::uint32_t flag;

  [[nodiscard]] __device__ static DensePacket of(PacketWords words, std::uint32_t flag) {
    return {words, flag};
  }
  [[nodiscard]] __device__ PacketWords data() const { return words; }
  [[nodiscard]] __device__ bool has_flag(std::uint32_t wanted) const { return flag == wanted; }
};

// Both are relaxed.

__device__ inline void store_if(bool wanted, DensePacket* slot, DensePacket packet) {
  const auto halves = device::bit_cast<ulonglong2>(packet);
  detail::ptx::store_relaxed_if(wanted, slot, halves.x, halves.y);
}

__device__ inline DensePacket load(const DensePacket* slot) {
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  detail::ptx::load_relaxed(slot, low, high);
  return device::bit_cast<DensePacket>(ulonglong2{low, high});
}

}  // namespace symmem::arch
