// Which calls clear the packet slots before the flags repeat.
#include <gtest/gtest.h>

#include <cstdint>

#include <symmem/device/detail/workspace.hpp>

namespace symmem::test {
namespace {

TEST(PacketFlags, OnlyTheLastTwoCallsOfARoundClear) {
  for (const std::uint32_t mask : {arch::kHalvedPackets, arch::kWholePackets}) {
    const std::uint64_t round = arch::last_use(mask) + std::uint64_t{1};
    for (const std::uint64_t turn : {round, 5 * round, round << 20}) {
      for (std::uint64_t epoch = turn - 1000; epoch < turn + 1000; ++epoch) {
        const bool clears = epoch == turn - 2 || epoch == turn - 1;
        ASSERT_EQ(detail::clears_slots(epoch, mask), clears) << epoch;
        ASSERT_EQ(detail::calls_until_clearing(epoch, mask) == 0, clears) << epoch;
      }
    }
  }
}

}  // namespace
}  // namespace symmem::test
