// Input past any of these limits is refused at once with `invalid_argument`.
#pragma once

#include <cstddef>

namespace symmem {

/// Ranks that share memory.
inline constexpr int kMaxGpuRanks = 72;
inline constexpr int kMaxHostRanks = 128;

/// Ranks on all the islands of a group.
inline constexpr int kMaxNetworkRanks = 1024;

/// Signal and barrier channels in one group.
inline constexpr int kMaxChannels = 256;

/// Sends plus receives in one `Group::send_recv`.
inline constexpr int kMaxBatch = 1024;

/// What a GPU collective has on each rank for its packets, and to stage ordinary memory.
inline constexpr std::size_t kPacketSlotBytes = std::size_t{3} << 20;
inline constexpr std::size_t kStagingBytes = std::size_t{12} << 20;

/// One token's row in `Group::all_reduce_rms_norm`.
inline constexpr std::size_t kMaxNormRowBytes = std::size_t{128} << 10;

/// A `Router`'s experts, which also bounds the ranks times `RouterOptions::local_experts`.
inline constexpr int kMaxExperts = 16384;
inline constexpr int kMaxTopK = 32;

/// The scales that one token brings to `Router::dispatch`.
inline constexpr std::size_t kMaxScaleLength = 8191;

}  // namespace symmem
