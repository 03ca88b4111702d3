// Warps in waves of 32 and of 64 lanes, with a thread for each lane.
#include <symmem/device/arch/warp_in_wave.hpp>

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <cstdint>
#include <functional>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

namespace symmem::test {
namespace {

constexpr unsigned kWarpLanes = arch::kWarpSize;

/// One warp of a wave. The other may be in any branch, so its lanes give noise.
struct SimulatedWave {
  struct Shared {
    std::array<std::uint32_t, 64> words{};
    std::barrier<> barrier{kWarpLanes};
  };

  static inline thread_local Shared* shared = nullptr;
  static inline thread_local unsigned own_lane = 0;

  static unsigned lane() { return own_lane; }

  static std::uint32_t read(std::uint32_t word, unsigned source) {
    return exchange(word).at(source);
  }

  static std::uint64_t ballot(bool value) {
    std::uint64_t lanes = 0;
    unsigned index = 0;
    for (const std::uint64_t word : exchange(value ? 1 : 0)) lanes |= word % 2 << index++;
    return lanes;
  }

  static std::array<std::uint32_t, 64> exchange(std::uint32_t word) {
    shared->words[own_lane] = word;
    shared->barrier.arrive_and_wait();
    const auto words = shared->words;
    shared->barrier.arrive_and_wait();
    return words;
  }
};

using SimulatedWarp = detail::WarpInWave<SimulatedWave>;
using LaneValues = std::array<unsigned, kWarpLanes>;

/// Calls `check(lane, all lanes' values)` in each lane of each warp of a wave of either width.
void for_each_lane(const std::function<void(unsigned, const LaneValues&)>& check) {
  std::mt19937 random(20);  // NOLINT(bugprone-random-generator-seed): a test must repeat.
  for (const unsigned wave_size : {32, 64}) {
    for (unsigned first = 0; first < wave_size; first += kWarpLanes) {
      SimulatedWave::Shared shared;
      std::generate_n(shared.words.begin(), wave_size, std::ref(random));
      LaneValues values{};
      std::ranges::generate(values, std::ref(random));
      std::vector<std::jthread> lanes(kWarpLanes);
      for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
        lanes[lane] = std::jthread([&, lane] {
          SCOPED_TRACE(testing::Message() << "lane " << first + lane << " of " << wave_size);
          SimulatedWave::shared = &shared;
          SimulatedWave::own_lane = first + lane;
          check(lane, values);
        });
      }
    }
  }
}

TEST(WarpInWave, ShufflesStayWithinTheWarp) {
  for_each_lane([](unsigned lane, const LaneValues& all) {
    const unsigned mine = all[lane];
    const auto self = static_cast<int>(lane);
    const std::array got{
        SimulatedWarp::shuffle(mine, self + 1, 32), SimulatedWarp::shuffle(mine, self - 1, 32),
        SimulatedWarp::shuffle(mine, 10, 8),        SimulatedWarp::shuffle_xor(mine, 16),
        SimulatedWarp::shuffle_up(mine, 4),         SimulatedWarp::shuffle_down(mine, 3)};
    const std::array wanted{all[lane == 31 ? 0 : lane + 1],  all[lane == 0 ? 31 : lane - 1],
                            all[lane - lane % 8 + 2],        all[(lane + 16) % 32],
                            all[lane < 4 ? lane : lane - 4], all[lane > 28 ? lane : lane + 3]};
    EXPECT_EQ(got, wanted);
    const auto wide = [&](unsigned index) { return std::uint64_t{all[index]} << 32 | index; };
    EXPECT_EQ(SimulatedWarp::shuffle(wide(lane), 7, 32), wide(7));
  });
}

TEST(WarpInWave, VotesCountOnlyTheWarp) {
  for_each_lane([](unsigned lane, const LaneValues& all) {
    const auto key = [&](unsigned index) { return all[index] & 0x8000'0101; };
    std::uint32_t odd = 0;
    std::uint32_t same = 0;
    for (unsigned other = 0; other < kWarpLanes; ++other) {
      odd |= all[other] % 2 << other;
      if (key(other) == key(lane)) same |= 1U << other;
    }
    EXPECT_EQ(SimulatedWarp::ballot(all[lane] % 2 != 0), odd);
    EXPECT_EQ(SimulatedWarp::match(key(lane)), same);
    EXPECT_TRUE(SimulatedWarp::all(true));
    EXPECT_FALSE(SimulatedWarp::all(lane != 31));
  });
}

TEST(WarpInWave, ReductionsCoverTheWarp) {
  for_each_lane([](unsigned lane, const LaneValues& all) {
    EXPECT_EQ(SimulatedWarp::reduce_add(all[lane]), std::accumulate(all.begin(), all.end(), 0U));
    EXPECT_EQ(SimulatedWarp::reduce_min(all[lane]), std::ranges::min(all));
    EXPECT_EQ(SimulatedWarp::reduce_max(all[lane]), std::ranges::max(all));
    EXPECT_EQ(SimulatedWarp::reduce_or(1U << lane / 2), 0xFFFFU);
  });
}

}  // namespace
}  // namespace symmem::test
