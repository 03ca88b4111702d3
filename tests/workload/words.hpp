// For tests that look at device memory by hand.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include <symmem/arithmetic.hpp>
#include "harness/rank.hpp"

namespace symmem::test {

/// Pinned memory for `read`. Ask for it while no peer's kernel waits for this rank.
struct Mailbox {
  explicit Mailbox(Rank& rank) : memory(rank.device().allocate(kMiB, MemoryKind::pinned_host)) {}

  Memory memory;
};

/// Waits for the rank's stream, then fetches the elements.
template <class T>
std::vector<T> read(Rank& rank, Span<T> elements) {
  const Span<T> mailbox = rank.fixture<Mailbox>().memory.template span<T>();
  std::vector<T> values;
  values.reserve(elements.size());
  rank.stream().synchronize();
  while (values.size() < elements.size()) {
    const std::size_t count = std::min(mailbox.size(), elements.size() - values.size());
    rank.device().copy(mailbox.data(), elements.data() + values.size(), count * sizeof(T),
                       rank.stream());
    rank.stream().synchronize();
    values.insert(values.end(), mailbox.data(), mailbox.data() + count);
  }
  return values;
}

/// In the order of the rank's stream.
inline void fill(Rank& rank, Span<std::uint32_t> words, std::uint32_t value) {
  rank.device().fill32(words.data(), value, words.size(), rank.stream());
}

template <class T>
bool all_equal(Rank& rank, Span<T> elements, std::type_identity_t<T> value) {
  const std::vector<T> found = read(rank, elements);
  // Each equals the next. That is one memcmp, which stays fast in a test built without
  // optimisation.
  return found.empty() ||
         (found.front() == value &&
          std::memcmp(found.data(), found.data() + 1, (found.size() - 1) * sizeof(T)) == 0);
}

}  // namespace symmem::test
