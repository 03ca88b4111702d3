// The driver as a user's program calls it: the installed one, or the substitute.
#pragma once

#include "backend/gpu/driver/driver.hpp"
#include "device/data.hpp"

namespace symmem::test {

// Each test program defines these once.
void* driver_call(const char* name);
bool kernels_run();

inline const gpu::Driver& raw_driver() {
  static const gpu::Driver driver(driver_call);
  return driver;
}

/// Collective. The group's kernels reach the buffer, which they may do through its pointer table.
inline void expect_reduces(Rank& rank, Group& group, const Buffer& buffer) {
  if (!kernels_run()) return;
  const Span<std::uint32_t> data = buffer.local<std::uint32_t>();
  Words sum(data.size(), 0);
  for (int peer = 0; peer < rank.size(); ++peer) {
    const Words addends = random_words(data.size(), peer);
    for (std::size_t index = 0; index < sum.size(); ++index) sum[index] += addends[index];
  }
  store(rank, data.data(), random_words(data.size(), rank.index()));
  rank.meet();
  group.all_reduce(data, data, {.algorithm = Algorithm::two_shot, .stream = rank.stream()});
  group.synchronize(rank.stream());
  EXPECT_TRUE(fetch(rank, data.data(), data.size()) == sum);
  rank.meet();
}

}  // namespace symmem::test

/// A call that the library's table does not have.
#define RAW_CALL(name) reinterpret_cast<decltype(&(name))>(::symmem::test::driver_call(#name))
