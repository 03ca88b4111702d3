// Tiles cover an operand once, and their staging slots fit and lie apart.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <random>
#include <vector>

#include <symmem/device/tiling.hpp>

namespace symmem::test {
namespace {

using device::Tiling;

void expect_cover(const Tiling& tiling, std::size_t bytes, unsigned blocks) {
  std::size_t end = 0;
  for (unsigned round = 0; round < tiling.rounds(); ++round) {
    for (unsigned block = 0; block < blocks; ++block) {
      const Range tile = tiling.tile(bytes, block, round);
      ASSERT_EQ(tile.offset, end);
      end += tile.bytes;
    }
  }
  EXPECT_EQ(end, bytes);
}

void expect_slots_apart(const Tiling& tiling, unsigned blocks, unsigned inboxes) {
  std::vector<std::size_t> starts{kStagingBytes};
  for (unsigned block = 0; block < blocks; ++block) {
    for (unsigned round = 0; round < 3; ++round) starts.push_back(tiling.outbox(block, round));
    for (unsigned slot = 0; slot < 2 * inboxes; ++slot) {
      starts.push_back(tiling.inbox(block, slot / inboxes, slot % inboxes));
    }
  }
  std::ranges::sort(starts);
  EXPECT_EQ(starts.back(), kStagingBytes);
  const std::size_t needed = tiling.tile_bytes() + arch::kSectorBytes;
  EXPECT_EQ(
      std::ranges::adjacent_find(starts, [&](auto low, auto high) { return high - low < needed; }),
      starts.end());
}

TEST(Tiling, HoldsForAnyGroupGridAndSize) {
  std::mt19937_64 random(7);  // NOLINT(bugprone-random-generator-seed): a test must repeat.
  for (int trial = 0; trial < 300 && !HasFailure(); ++trial) {
    const auto ranks = static_cast<int>(1 + random() % kMaxGpuRanks);
    const auto blocks =
        static_cast<unsigned>(1 + random() % std::min(256, Tiling::most_blocks(ranks)));
    const std::size_t bytes = random() % (std::size_t{1} << random() % 26);
    SCOPED_TRACE(testing::Message()
                 << bytes << " bytes, " << ranks << " ranks, " << blocks << " blocks");
    const Tiling tiling(bytes, blocks, {.inboxes = static_cast<unsigned>(ranks), .outbox = true},
                        device::widest_tile(ranks));
    expect_cover(tiling, bytes, blocks);
    expect_slots_apart(tiling, blocks, ranks);
  }
}

TEST(Tiling, TakesAnyUnitUpToTheLargestTile) {
  for (const unsigned blocks : {1U, 24U, 132U}) {
    for (const unsigned inboxes : {0U, 8U}) {
      const Tiling::Slots slots{inboxes, true};
      const unsigned unit = Tiling::largest_tile(blocks, slots);
      const std::size_t bytes = std::size_t{unit} * 300;
      const Tiling tiling(bytes, blocks, slots, device::widest_tile(8), unit);
      EXPECT_EQ(tiling.tile_bytes(), unit);
      expect_cover(tiling, bytes, blocks);
      expect_slots_apart(tiling, blocks, inboxes);
    }
  }
}

}  // namespace
}  // namespace symmem::test
