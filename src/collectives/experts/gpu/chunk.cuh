// The part of a row that one warp moves at a time, in memory or in packets.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/access.cuh>
#include <symmem/device/burst.cuh>

#include "collectives/experts/gpu/layout.hpp"

namespace symmem::experts::on_gpu {

using namespace device;

using Slot = arch::DensePacket;

__device__ inline unsigned lane() { return threadIdx.x % Warp::kSize; }
__device__ inline unsigned warp() { return threadIdx.x / Warp::kSize; }
__device__ inline unsigned warps() { return blockDim.x / Warp::kSize; }

/// The `value` of another lane. The whole warp calls it.
template <class T>
__device__ T from_lane(T value, int source) {
  return Warp::shuffle(value, source);
}

template <class T>
__device__ T* from_lane(T* address, int source) {
  return global(device::bit_cast<T*>(from_lane(reinterpret_cast<std::uintptr_t>(address), source)));
}

/// The lanes in which `condition` holds. The whole warp calls it.
__device__ inline unsigned lanes_where(bool condition) { return Warp::ballot(condition); }

/// The sum of `value` over the lanes up to this one. The whole warp calls it.
__device__ inline unsigned running_sum(unsigned value) {
#pragma unroll
  for (unsigned distance = 1; distance < Warp::kSize; distance *= 2) {
    const unsigned below = Warp::shuffle_up(value, distance);
    if (lane() >= distance) value += below;
  }
  return value;
}

/// Removes the first of some lanes, and returns it. With none, it returns -1.
__device__ inline int take_lane(unsigned& lanes) {
  const int first = __ffs(static_cast<int>(lanes)) - 1;
  lanes &= lanes - 1;
  return first;
}

// Up to a vector of `bytes`, at any address.

inline __device__ __noinline__ Vector load_ragged(const std::byte* data, unsigned bytes) {
  Array<std::uint8_t, kVectorBytes> parts{};
#pragma unroll
  for (int at = 0; at < static_cast<int>(kVectorBytes); ++at) {
    if (static_cast<unsigned>(at) < bytes) parts[at] = as<std::uint8_t>(data)[at];
  }
  return bit_cast<Vector>(parts);
}

inline __device__ __noinline__ void store_ragged(std::byte* data, unsigned bytes, Vector vector) {
  const auto parts = bit_cast<Array<std::uint8_t, kVectorBytes>>(vector);
#pragma unroll
  for (int at = 0; at < static_cast<int>(kVectorBytes); ++at) {
    if (static_cast<unsigned>(at) < bytes) as<std::uint8_t>(data)[at] = parts[at];
  }
}

/// Each lane holds `kVectors` vectors, which lie a warp's vectors apart. Members take the `bytes`
/// that the chunk has, up to `kBytes`.
template <int kVectors>
struct Chunk {
  static constexpr unsigned kStride = Warp::kSize * kVectorBytes;
  static constexpr unsigned kBytes = kVectors * kStride;

  Vector vectors[kVectors];

  // For memory that is aligned to a vector, and padded to whole ones. Rows pass once, so they
  // should leave L2 first, and not push out the kernels' code.

  __device__ __forceinline__ static Chunk load_whole(const std::byte* data, unsigned bytes) {
    const Vector* own = global(as<Vector>(data) + lane());
    Chunk chunk{};
    for_each(bytes, [&](int index, unsigned) {
      chunk.vectors[index] = load_streaming(own + index * Warp::kSize);
    });
    return chunk;
  }
  __device__ __forceinline__ void store_whole(std::byte* data, unsigned bytes) const {
    Vector* own = global(as<Vector>(data) + lane());
    for_each(bytes, [&](int index, unsigned) {
      device::store_streaming(own + index * Warp::kSize, vectors[index]);
    });
  }

  // For any memory.

  __device__ __forceinline__ static Chunk load(const std::byte* data, unsigned bytes) {
    return is_whole(data, bytes) ? load_whole(data, bytes) : load_bytes(data, bytes);
  }
  __device__ __forceinline__ void store(std::byte* data, unsigned bytes) const {
    if (is_whole(data, bytes)) {
      store_whole(data, bytes);
    } else if constexpr (arch::kHasWideCalls) {
      store_bytes_aside(*this, data, bytes);
    } else {
      store_bytes(data, bytes);
    }
  }

 private:
  __device__ static bool is_whole(const std::byte* data, unsigned bytes) {
    return (low_bits(data) | bytes) % kVectorBytes == 0;
  }

  /// Calls `work(index, offset)` for each of this lane's vectors that begins within `bytes`.
  template <class Work>
  __device__ __forceinline__ static void for_each(unsigned bytes, Work work) {
    const int left = static_cast<int>(bytes - lane() * kVectorBytes);
#pragma unroll
    for (int index = 0; index < kVectors; ++index) {
      if (index * static_cast<int>(kStride) < left)
        work(index, index * kStride + lane() * kVectorBytes);
    }
  }

  __device__ __noinline__ static Chunk load_bytes(const std::byte* data, unsigned bytes) {
    Chunk chunk{};
    for_each(bytes, [&](int index, unsigned at) {
      chunk.vectors[index] = load_ragged(data + at, bytes - at);
    });
    return chunk;
  }
  __device__ __forceinline__ void store_bytes(std::byte* data, unsigned bytes) const {
    for_each(bytes,
             [&](int index, unsigned at) { store_ragged(data + at, bytes - at, vectors[index]); });
  }
  __device__ __noinline__ static void store_bytes_aside(Chunk chunk, std::byte* data,
                                                        unsigned bytes) {
    chunk.store_bytes(data, bytes);
  }
};

using BulkChunk = Chunk<4>;

/// Three vectors fill four packets: each has one for its first three words, and the last has the
/// rest.
using PacketChunk = Chunk<arch::kPacketWords>;
inline constexpr int kLanePackets = arch::kPacketWords + 1;
inline constexpr unsigned kChunkSlots = kLanePackets * Warp::kSize;

/// The chunks that a warp has in flight, where it reads several.
inline constexpr int kAbreast = 4;

/// Lanes that have none of the `bytes` send nothing.
__device__ __forceinline__ void send_chunk(const Session& session, Slot* slots,
                                           const PacketChunk& chunk, unsigned bytes) {
  const auto send = [&, own = slots + lane()](int packet, arch::PacketWords words) {
    arch::store_if(lane() * kVectorBytes < bytes, own + packet * Warp::kSize,
                   Slot::of(words, session.packet_flag()));
  };
  const auto& [first, second, third] = chunk.vectors;
  send(0, {{first.x, first.y, first.z}});
  send(1, {{second.x, second.y, second.z}});
  send(2, {{third.x, third.y, third.z}});
  send(3, {{first.w, second.w, third.w}});
}

/// A lane's packets of one chunk.
struct LanePackets {
  Slot packets[kLanePackets];

  __device__ __forceinline__ void load(const Slot* own) {
#pragma unroll
    for (int index = 0; index < kLanePackets; ++index)
      packets[index] = arch::load(own + index * Warp::kSize);
  }

  [[nodiscard]] __device__ __forceinline__ bool have_flag(arch::PacketFlag flag) const {
    bool all = true;
#pragma unroll
    for (const Slot& packet : packets) all &= packet.has_flag(flag);
    return all;
  }

  [[nodiscard]] __device__ __forceinline__ PacketChunk chunk(arch::PacketFlag flag) const {
    const auto vector = [&](int index) {
      const arch::PacketWords words = packets[index].data(flag);
      return Vector{words[0], words[1], words[2], packets[kLanePackets - 1].data(flag)[index]};
    };
    return {{vector(0), vector(1), vector(2)}};
  }
};

/// The first of this rank's slots in which `sender` puts something.
struct Inbox {
  unsigned slot : 24;
  int sender : 8;  // Negative if nothing is to come.
};
static_assert(kPacketSlotBytes / sizeof(Slot) < 1U << 24);

/// Waits for the chunks in the `inbox` of each of `lanes` that is not negative. The others are
/// zeros. False, in the whole warp, if a wait is.
[[nodiscard]] __device__ __forceinline__ bool receive_chunks(const Session& session, Inbox inbox,
                                                             const Array<int, kAbreast>& lanes,
                                                             unsigned bytes,
                                                             Array<PacketChunk, kAbreast>& chunks) {
  Array<Inbox, kAbreast> inboxes;
#pragma unroll
  for (int index = 0; index < kAbreast; ++index) {
    const unsigned bits = from_lane(bit_cast<unsigned>(inbox), lanes[index]);
    inboxes[index] =
        bit_cast<Inbox>(lanes[index] >= 0 && lane() * kVectorBytes < bytes ? bits : ~0U);
  }
  const Slot* own = global(packet_slots(session) + lane());
  const bool arrived = session.wait([&] {
    LanePackets received[kAbreast]{};
#pragma unroll
    for (int index = 0; index < kAbreast; ++index) {
      if (inboxes[index].sender >= 0) received[index].load(own + inboxes[index].slot);
    }
    int awaited = kNobody;
#pragma unroll
    for (int index = 0; index < kAbreast; ++index) {
      chunks[index] = received[index].chunk(session.packet_flag());
      if (inboxes[index].sender >= 0 && !received[index].have_flag(session.packet_flag()))
        awaited = inboxes[index].sender;
    }
    return awaited;
  });
  if (!arrived) chunks = {};  // Or a long wait would have to keep them.
  return Warp::all(arrived);
}

/// Waits for one packet in each lane whose `inbox` has a sender. The others get zeros.
[[nodiscard]] __device__ __forceinline__ bool receive_packet(const Session& session, Inbox inbox,
                                                             arch::PacketWords& words) {
  words = {};
  return Warp::all(inbox.sender < 0 || session.wait([&] {
    const Slot packet = arch::load(packet_slots(session) + inbox.slot);
    words = packet.data(session.packet_flag());
    return packet.has_flag(session.packet_flag()) ? kNobody : inbox.sender;
  }));
}

}  // namespace symmem::experts::on_gpu
