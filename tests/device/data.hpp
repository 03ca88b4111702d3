// Random words, and copies of them to and from any device's memory.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "harness/errors.hpp"
#include "harness/suite.hpp"

namespace symmem::test {

constexpr std::size_t kBytes = 40'000;  ///< The size of most tests' windows.

using Words = std::vector<std::uint32_t>;

inline Words random_words(std::size_t count, int seed) {
  std::mt19937 random(suite_seed() * 1000 + seed);
  Words words(count);
  for (std::uint32_t& word : words) word = static_cast<std::uint32_t>(random());
  return words;
}

inline void store(Rank& rank, void* destination, const Words& words) {
  rank.device().copy(destination, words.data(), words.size() * sizeof words[0], rank.stream());
  rank.stream().synchronize();
}

inline Words fetch(Rank& rank, const void* source, std::size_t count) {
  Words words(count, 0xDEADBEEF);
  rank.device().copy(words.data(), source, count * sizeof words[0], rank.stream());
  rank.stream().synchronize();
  return words;
}

/// Collective. Each rank reads what the others stored in their copies, then stores to its
/// neighbour's. `local` is how the caller knows its own copy.
inline void expect_shared(Rank& rank, const Buffer& buffer, void* local) {
  const std::size_t count = buffer.size() / sizeof(std::uint32_t);
  EXPECT_EQ(buffer.local().data(), local);
  store(rank, local, random_words(count, rank.index()));
  rank.meet();
  for (int peer = 0; peer < rank.size(); ++peer) {
    EXPECT_TRUE(fetch(rank, buffer.peer(peer).data(), count) == random_words(count, peer)) << peer;
  }
  rank.meet();
  const int next = (rank.index() + 1) % rank.size();
  store(rank, buffer.peer(next).data(), random_words(count, 100 + next));
  rank.meet();
  EXPECT_TRUE(fetch(rank, local, count) == random_words(count, 100 + rank.index()));
  rank.meet();
}

inline std::byte* at(const Memory& memory, std::size_t offset) {
  return static_cast<std::byte*>(memory.data()) + offset;
}

}  // namespace symmem::test

#define SKIP_WITHOUT(feature)                                                   \
  if (const auto support = rank.device().supports(feature); !support.available) \
  GTEST_SKIP() << support.reason

#define SKIP_ON_HOST() \
  if (!rank.on_gpu()) GTEST_SKIP() << "this is about CUDA"
