// The numbers that a vendor or a link decides.
#pragma once

#include <cstdint>

#include <symmem/attributes.hpp>

// The portable configuration uses only what NVIDIA's and AMD's GPUs share. A CUDA build may define
// it too, for all its sources, to test that.
#if (defined(__HIP__) || defined(__HIP_PLATFORM_AMD__)) && !defined(SYMMEM_PORTABLE)
#define SYMMEM_PORTABLE
#endif

// For device code that host tests compile too.
#if defined(__CUDACC__) || defined(__HIP__)
#define SYMMEM_DEVICE __device__
#else
#define SYMMEM_DEVICE
#endif

namespace symmem::arch {

#ifdef SYMMEM_PORTABLE
inline constexpr bool kPortable = true;
#else
inline constexpr bool kPortable = false;
#endif

/// Whether kernels have instances for one group size or one protocol. Only tuning makes those pay.
inline constexpr bool kSpecializes = !kPortable;

/// Whether a part of a block can have a barrier of its own.
inline constexpr bool kHasNamedBarriers = !kPortable;

/// Whether one instruction converts or adds two narrow floats.
inline constexpr bool kHasPairedFloats = !kPortable;

/// Whether a function that is not inlined takes more than 16 words in registers.
inline constexpr bool kHasWideCalls = !kPortable;

/// What a thread keeps in flight: loads of 16 bytes in bulk, and ranks' values in a group of any
/// size. With more, AMD's kernels spill.
inline constexpr int kBulkLoads = kPortable ? 8 : 16;
inline constexpr int kRanksInFlight = kPortable ? 4 : 8;

/// On AMD's GPUs two warps share a wave, and run in lockstep.
inline constexpr unsigned kWarpSize = 32;

/// The rate of the clock that kernels read there. Set-up checks it.
inline constexpr int kAmdClockKilohertz = 100'000;

/// The least that memory moves. A store of less makes the cache merge it.
inline constexpr unsigned kSectorBytes = 32;
inline constexpr unsigned kLineBytes = 128;

/// A packet, and the 32-bit words of data in it.
inline constexpr unsigned kPacketBytes = 16;
inline constexpr unsigned kPacketWords = 3;

/// The masks of `PacketFlag`. NVLink and L2 keep 16 bytes whole, and PCIe is trusted with 8.
/// AMD's atomics end there too.
inline constexpr std::uint32_t kWholePackets = 0xFFFF'FFFF;
inline constexpr std::uint32_t kHalvedPackets = 0x0000'FFFF;

constexpr std::uint32_t packet_mask(bool over_pcie) {
  return over_pcie || kPortable ? kHalvedPackets : kWholePackets;
}

/// Flags tell the uses of a slot apart from 0 to this, which is one less than a power of two.
SYMMEM_HOST_DEVICE constexpr std::uint32_t last_use(std::uint32_t mask) { return mask / 2; }

/// A block this large fills a processor's registers. Kernels that need half as many a thread may
/// have twice the threads.
inline constexpr int kMaxThreads = 512;

}  // namespace symmem::arch
