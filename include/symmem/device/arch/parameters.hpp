// The numbers that a vendor or a link decides.
#pragma once

#include <cstdint>

#include <symmem/attributes.hpp>

namespace symmem::arch {

inline constexpr unsigned kWarpSize = 32;

/// The least that memory moves. A store of less makes the cache merge it.
inline constexpr unsigned kSectorBytes = 32;
inline constexpr unsigned kLineBytes = 128;

/// A packet, and the 32-bit words of data in it.
inline constexpr unsigned kPacketBytes = 16;
inline constexpr unsigned kPacketWords = 3;

/// The masks of `PacketFlag`. NVLink and L2 keep 16 bytes whole, and PCIe is trusted with 8.
inline constexpr std::uint32_t kWholePackets = 0xFFFF'FFFF;
inline constexpr std::uint32_t kHalvedPackets = 0x0000'FFFF;

/// Flags tell the uses of a slot apart from 0 to this, which is one less than a power of two.
SYMMEM_HOST_DEVICE constexpr std::uint32_t last_use(std::uint32_t mask) { return mask / 2; }

/// A block this large fills a processor's registers. Kernels that need half as many a thread may
/// have twice the threads.
inline constexpr int kMaxThreads = 512;

}  // namespace symmem::arch
