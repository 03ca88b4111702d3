// The numbers that a vendor or a link decides.
#pragma once

namespace symmem::arch {

inline constexpr unsigned kWarpSize = 32;

/// The least that memory moves. A store of less makes the cache merge it.
inline constexpr unsigned kSectorBytes = 32;
inline constexpr unsigned kLineBytes = 128;

/// A packet, and the 32-bit words of data in it.
inline constexpr unsigned kPacketBytes = 16;
inline constexpr unsigned kPacketWords = 3;

/// A block this large fills a processor's registers. Kernels that need half as many a thread may
/// have twice the threads.
inline constexpr int kMaxThreads = 512;

}  // namespace symmem::arch
