// What one warp moves as packets at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/packet.cuh>
#include <symmem/device/scope.cuh>

#include "collectives/send_recv/gpu/layout.hpp"

namespace symmem::gpu::messages {

/// A thread's words of one turn. Its `n`th is word `n * 32 + lane`, so a warp's accesses coalesce.
/// Each function takes the `bytes` that are left from the start of the turn.
class Words {
 public:
  static constexpr unsigned kWordBytes = sizeof(std::uint64_t);

  [[nodiscard]] __device__ static Words load(const std::byte* data, unsigned bytes) {
    if (!is_whole(data, bytes)) [[unlikely]] {
      return load_bytes(data, bytes);
    }
    Words words;
    const auto* source = reinterpret_cast<const std::uint64_t*>(data);
    for_each(bytes, [&](unsigned n, unsigned at) { words.words_[n] = source[at]; });
    return words;
  }

  __device__ void store(std::byte* data, unsigned bytes) const {
    if (!is_whole(data, bytes)) [[unlikely]] {
      store_bytes(*this, data, bytes);
      return;
    }
    auto* destination = reinterpret_cast<std::uint64_t*>(data);
    for_each(bytes, [&](unsigned n, unsigned at) { destination[at] = words_[n]; });
  }

  __device__ void send(device::Packet* slots, unsigned bytes, std::uint64_t flag) const {
    for_each(bytes,
             [&](unsigned n, unsigned at) { device::store_packet(slots + at, {words_[n], flag}); });
  }

  /// Polls once. True if all this thread's packets have arrived.
  [[nodiscard]] __device__ bool try_receive(const device::Packet* slots, unsigned bytes,
                                            std::uint64_t flag) {
    device::Packet packets[kCount];
#pragma unroll
    for (device::Packet& packet : packets) packet = {0, flag};
    for_each(bytes, [&](unsigned n, unsigned at) { packets[n] = device::load_packet(slots + at); });
    bool arrived = true;
#pragma unroll
    for (unsigned n = 0; n < kCount; ++n) {
      words_[n] = packets[n].data;
      arrived &= packets[n].flag == flag;
    }
    return arrived;
  }

 private:
  static constexpr unsigned kCount = kPacketTurnBytes / kWordBytes / device::Warp::kSize;

  __device__ static bool is_whole(const std::byte* data, unsigned bytes) {
    return (reinterpret_cast<std::uintptr_t>(data) | smaller(bytes, kPacketTurnBytes)) %
               kWordBytes ==
           0;
  }

  /// Calls `work(n, index in the turn)` for each of this thread's words that has data.
  template <class Work>
  __device__ __forceinline__ static void for_each(unsigned bytes, Work work) {
#pragma unroll
    for (unsigned n = 0; n < kCount; ++n) {
      const unsigned at = n * device::Warp::kSize + threadIdx.x % device::Warp::kSize;
      if (at * kWordBytes < bytes) work(n, at);
    }
  }

  template <class Work>
  __device__ __forceinline__ static void for_each_byte(unsigned bytes, Work work) {
    for_each(kPacketTurnBytes, [&](unsigned n, unsigned at) {
#pragma unroll
      for (unsigned byte = 0; byte < kWordBytes; ++byte) {
        if (at * kWordBytes + byte < bytes) work(n, byte, at * kWordBytes + byte);
      }
    });
  }

  __device__ __noinline__ static Words load_bytes(const std::byte* data, unsigned bytes) {
    std::byte loaded[kCount][kWordBytes]{};
    for_each_byte(bytes,
                  [&](unsigned n, unsigned byte, unsigned at) { loaded[n][byte] = data[at]; });
    Words words;
    memcpy(words.words_, loaded, sizeof(loaded));
    return words;
  }

  __device__ __noinline__ static void store_bytes(Words words, std::byte* data, unsigned bytes) {
    for_each_byte(bytes, [&](unsigned n, unsigned byte, unsigned at) {
      data[at] = static_cast<std::byte>(words.words_[n] >> (8 * byte));
    });
  }

  std::uint64_t words_[kCount]{};
};

}  // namespace symmem::gpu::messages
