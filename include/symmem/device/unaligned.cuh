// Words and vectors of a user's operand, which may start and end anywhere.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/vector.cuh>

namespace symmem::device {

/// The word at `offset` of `bytes`, padded with zeros.
template <class Unit = std::uint64_t>
__device__ Unit load_word(const std::byte* data, std::size_t bytes, std::size_t offset) {
  data += offset;
  if (offset + sizeof(Unit) <= bytes && low_bits(data) % sizeof(Unit) == 0) [[likely]] {
    return *as<Unit>(data);
  }
  Unit word = 0;
#pragma unroll 1
  for (unsigned at = 0; at < sizeof(Unit) && offset + at < bytes; ++at) {
    word |= static_cast<Unit>(data[at]) << (8 * at);
  }
  return word;
}

/// Stores as much of `word` at `offset` as fits in `bytes`.
template <class Unit>
__device__ void store_word(std::byte* data, std::size_t bytes, std::size_t offset, Unit word) {
  data += offset;
  if (offset + sizeof(Unit) <= bytes && low_bits(data) % sizeof(Unit) == 0) [[likely]] {
    *as<Unit>(data) = word;
    return;
  }
#pragma unroll 1
  for (unsigned at = 0; at < sizeof(Unit) && offset + at < bytes; ++at) {
    data[at] = static_cast<std::byte>(word >> (8 * at));
  }
}

__device__ inline Vector load_vector(const std::byte* data, std::size_t bytes, std::size_t offset) {
  const std::uint64_t words[]{load_word(data, bytes, offset),
                              load_word(data, bytes, offset + sizeof(std::uint64_t))};
  return bit_cast<Vector>(words);
}

__device__ inline void store_vector(std::byte* data, std::size_t bytes, std::size_t offset,
                                    Vector vector) {
  const auto words = bit_cast<ulonglong2>(vector);
  store_word(data, bytes, offset, words.x);
  store_word(data, bytes, offset + sizeof(std::uint64_t), words.y);
}

}  // namespace symmem::device
