// Warps of 32 lanes, on hardware whose waves have 32 or 64. Two warps that share a wave exchange
// nothing, so they may take different branches, and sums have the same tree on any GPU. Not public.
#pragma once

#include <cstdint>

#include <symmem/device/arch/parameters.hpp>

namespace symmem::detail {

/// `Wave` has the calling thread's `lane()`, the `ballot(value)` of all lanes that are running, and
/// `read(word, lane)`. The whole warp calls each member, and they act as CUDA's do.
template <class Wave>
struct WarpInWave {
  SYMMEM_DEVICE static std::uint32_t ballot(bool value) {
    return static_cast<std::uint32_t>(Wave::ballot(value) >> first_lane(arch::kWarpSize));
  }

  SYMMEM_DEVICE static bool all(bool value) { return ballot(!value) == 0; }

  template <class T>
  SYMMEM_DEVICE static T shuffle(T value, int source, unsigned width) {
    return read(value, first_lane(width) + static_cast<unsigned>(source) % width);
  }

  template <class T>
  SYMMEM_DEVICE static T shuffle_xor(T value, int distance) {
    return read(value, Wave::lane() ^ static_cast<unsigned>(distance));
  }

  template <class T>
  SYMMEM_DEVICE static T shuffle_up(T value, unsigned distance) {
    return read(value, Wave::lane() - (lane() >= distance ? distance : 0));
  }

  template <class T>
  SYMMEM_DEVICE static T shuffle_down(T value, unsigned distance) {
    return read(value, Wave::lane() + (lane() + distance < arch::kWarpSize ? distance : 0));
  }

  SYMMEM_DEVICE static std::uint32_t match(unsigned value) {
    std::uint32_t same = ~0U;
    for (unsigned bit = 1; bit != 0; bit <<= 1) {
      const bool is_set = (value & bit) != 0;
      same &= ballot(is_set) ^ (is_set ? 0 : ~0U);
    }
    return same;
  }

  SYMMEM_DEVICE static unsigned reduce_add(unsigned value) {
    return fold(value, [](unsigned a, unsigned b) { return a + b; });
  }
  SYMMEM_DEVICE static unsigned reduce_or(unsigned value) {
    return fold(value, [](unsigned a, unsigned b) { return a | b; });
  }
  SYMMEM_DEVICE static unsigned reduce_min(unsigned value) {
    return fold(value, [](unsigned a, unsigned b) { return a < b ? a : b; });
  }
  SYMMEM_DEVICE static unsigned reduce_max(unsigned value) { return ~reduce_min(~value); }

 private:
  SYMMEM_DEVICE static unsigned lane() { return Wave::lane() % arch::kWarpSize; }

  /// Of this lane's `width` neighbours, in the wave.
  SYMMEM_DEVICE static unsigned first_lane(unsigned width) { return Wave::lane() / width * width; }

  template <class T>
  SYMMEM_DEVICE static T read(T value, unsigned source) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
    std::uint32_t words[sizeof(T) / 4];
    __builtin_memcpy(words, &value, sizeof(T));
    for (std::uint32_t& word : words) word = Wave::read(word, source);
    __builtin_memcpy(&value, words, sizeof(T));
    return value;
  }

  template <class Combine>
  SYMMEM_DEVICE static unsigned fold(unsigned value, Combine combine) {
    for (int distance = 1; distance < static_cast<int>(arch::kWarpSize); distance *= 2)
      value = combine(value, shuffle_xor(value, distance));
    return value;
  }
};

}  // namespace symmem::detail
