// Words and vectors of a user's operand, which may start and end anywhere.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/vector.cuh>

#include <symmem/device/detail/workspace.hpp>

namespace symmem::gpu {

using namespace detail;

/// The word at `offset` of `bytes`, padded with zeros.
template <class Unit = Word>
__device__ Unit load_word(const std::byte* data, std::size_t bytes, std::size_t offset) {
  data += offset;
  if (offset + sizeof(Unit) <= bytes && detail::low_bits(data) % sizeof(Unit) == 0) [[likely]] {
    return *detail::as<Unit>(data);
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
  if (offset + sizeof(Unit) <= bytes && detail::low_bits(data) % sizeof(Unit) == 0) [[likely]] {
    *detail::as<Unit>(data) = word;
    return;
  }
#pragma unroll 1
  for (unsigned at = 0; at < sizeof(Unit) && offset + at < bytes; ++at) {
    data[at] = static_cast<std::byte>(word >> (8 * at));
  }
}

__device__ inline device::Vector load_vector(const std::byte* data, std::size_t bytes,
                                             std::size_t offset) {
  const Word words[]{load_word(data, bytes, offset), load_word(data, bytes, offset + sizeof(Word))};
  return detail::bit_cast<device::Vector>(words);
}

__device__ inline void store_vector(std::byte* data, std::size_t bytes, std::size_t offset,
                                    device::Vector vector) {
  const auto words = detail::bit_cast<ulonglong2>(vector);
  store_word(data, bytes, offset, words.x);
  store_word(data, bytes, offset + sizeof(Word), words.y);
}

}  // namespace symmem::gpu
