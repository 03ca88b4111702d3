// Random calls on three groups and a router at a time, every result checked, with resources that
// stay flat.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#include <symmem/arithmetic.hpp>
#include "base/concat.hpp"
#include "harness/flags.hpp"
#include "harness/suite.hpp"
#include "workload/bench.hpp"
#include "workload/expert_bench.hpp"
#include "workload/resources.hpp"

namespace symmem::test {
namespace {

using Clock = std::chrono::steady_clock;

const Flag kCalls("calls", 100'000, 1, 1'000'000'000'000, "the calls that each rank makes");

// A GPU driver's pools grow until they have served the largest subgroups and routers, which takes
// more laps than symmem needs to make what it makes lazily.
const Flag kLaps("laps", 10, 2, 1'000'000, "each has new subgroups and a new router");
const Flag kWarmUpLaps("warm-up", 2, 1, 1'000'000, "the laps after which resources must be flat");

constexpr std::size_t kBatch = 64;
constexpr std::size_t kMostBytes = 2 * kMiB;
constexpr std::size_t kCapacity = 5 * kMostBytes;

/// A group, and the choices that all its ranks make alike.
struct Lane {
  Bench bench;
  Random random;

  /// Mostly small, because it is the calls that are counted.
  Case next_case() {
    const int roll = random.below(1024);
    const std::size_t most = roll == 0 ? kMostBytes : (roll < 32 ? 32 * kKiB : 512);
    const Case call = random_case(random.pick(kKinds), random, bench.group(), most);
    return bench.fits(call) ? call : Case{.kind = Kind::barrier};
  }
};

/// A router of a random shape, on the group of a lane.
struct ExpertLane {
  ExpertLane(Lane& lane, const Stream& stream)
      : random(lane.random.next()),
        bench(lane.bench.group(), stream, kCapacity),
        router(bench.group(), random_router(random, bench.group().size())) {}

  void prepare() {
    if (random.one_in(8)) {
      router.set_map(random_map(random, router.options(), bench.group().size()), {bench.stream()});
    }
    bench.prepare(router, random_batch(random, router.options(), bench.group()));
  }

  Random random;
  ExpertBench bench;
  Router router;
};

class Soak {
 public:
  explicit Soak(Rank& rank)
      : rank_(rank),
        random_(suite_seed()),
        own_random_(suite_seed(), rank.index()),
        whole_(lane(rank.make_group(), 0)),
        jittery_(
            lane(rank.make_group({}, {{"SYMMEM_JITTER", std::to_string(1 + suite_seed() % 1000)},
                                      {"SYMMEM_PACKET_LIMIT", "128"},
                                      {"SYMMEM_ONE_SHOT_LIMIT", "64"}}),
                 1)) {}

  /// The subgroups are gone again when it returns.
  testing::AssertionResult run_lap(std::int64_t until_calls) {
    const std::uint64_t lap_key = random_.next();
    const int color = Random(lap_key, rank_.index()).below(2 + rank_.size() / 8);
    const int key = Random(lap_key, rank_.index(), 'k').below(4);
    Lane part = lane(whole_.bench.group().split(color, key), lap_key + color);
    ExpertLane experts(*random_.pick(std::array{&whole_, &part, &jittery_}), rank_.stream());
    for (std::size_t batch = 0; calls_ < until_calls; ++batch) {
      if (batch % 256 == 0) rank_.meet();  // Also tells the harness that nothing hangs.
      if (testing::AssertionResult result = run_batch(part, experts); !result) {
        return result << ", within " << kBatch << " calls before call " << calls_;
      }
    }
    rank_.meet();
    return testing::AssertionSuccess();
  }

  [[nodiscard]] std::int64_t calls() const { return calls_; }

 private:
  Lane lane(Group group, std::uint64_t key) {
    return {Bench(std::move(group), rank_.stream(), kCapacity), Random(suite_seed(), 'l', key)};
  }

  /// The groups' calls interleave on one stream, with no synchronisation between them.
  testing::AssertionResult run_batch(Lane& part, ExpertLane& experts) {
    const std::array lanes{&whole_, &part, &jittery_};
    for (Lane* lane : lanes) lane->bench.clear();
    const bool delays = random_.one_in(16);
    std::array<std::size_t, kBatch> order{};
    for (std::size_t& choice : order) {
      choice = random_.one_in(4) ? 1 : 0;
      if (delays && random_.one_in(2)) choice = 2;
      lanes[choice]->bench.add(lanes[choice]->next_case());
    }
    for (Lane* lane : lanes) lane->bench.upload();
    const bool routes = random_.one_in(4);
    if (routes) {
      experts.prepare();
      experts.bench.dispatch(0);
    }

    std::array<std::size_t, 3> issued{};
    for (const std::size_t choice : order) {
      if (own_random_.one_in(4096)) std::this_thread::sleep_for(std::chrono::microseconds(50));
      lanes[choice]->bench.issue(issued[choice]++);
    }
    if (routes) experts.bench.combine(0);
    calls_ += kBatch;
    for (Lane* lane : lanes) {
      if (testing::AssertionResult result = lane->bench.check(); !result) return result;
    }
    return routes ? experts.bench.check() : testing::AssertionSuccess();
  }

  Rank& rank_;
  Random random_;
  Random own_random_;
  Lane whole_;
  Lane jittery_;
  std::int64_t calls_ = 0;
};

std::string to_string(const Resources& held) {
  return concat(held.descriptors, " descriptors, ", held.mappings, " mappings, ", held.threads,
                " threads, ", held.device_bytes / kKiB, " KiB on the device, ",
                held.heap_bytes / kKiB, " KiB of heap");
}

/// What may be held after later laps. Each allowance is less than a leak in every lap would be.
Resources limit_from(Resources held, const Rank& rank) {
  const auto ranks = static_cast<std::size_t>(rank.size());
  held.heap_bytes += ranks * 4 * kMiB;  // In a short run, the reference is still adding tapes.
  if (rank.on_gpu()) {                  // The driver has pools of its own.
    held.device_bytes += ranks * 4 * kMiB;
    held.mappings += 4;
  }
  return held;
}

bool within(const Resources& held, const Resources& limit) {
  return held.descriptors <= limit.descriptors && held.mappings <= limit.mappings &&
         held.threads <= limit.threads && held.device_bytes <= limit.device_bytes &&
         held.heap_bytes <= limit.heap_bytes;
}

/// Collective. A thread that has been joined can still be listed for a moment.
Resources settled(Rank& rank, const Resources& limit) {
  for (int tries = 1;; ++tries) {
    const Resources held = Resources::count(rank);
    const std::vector<int> over = rank.gather(within(held, limit) ? 0 : 1);
    if (tries == 50 || std::ranges::count(over, 1) == 0) return held;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

RANK_TEST(Soak, NoWrongBitAndFlatResources) {
  ASSERT_LT(*kWarmUpLaps, *kLaps) << "--warm-up leaves no lap to check";
  const auto start = Clock::now();
  Soak soak(rank);
  Resources limit;
  for (std::int64_t lap = 1; lap <= *kLaps; ++lap) {
    ASSERT_TRUE(soak.run_lap(*kCalls * lap / *kLaps));
    const Resources held = lap <= *kWarmUpLaps ? Resources::count(rank) : settled(rank, limit);
    if (rank.index() == 0) {
      std::printf("%7.1f s: %s calls; %s\n", Timeout(Clock::now() - start).count(),
                  std::to_string(soak.calls()).c_str(), to_string(held).c_str());
      std::fflush(stdout);
    }
    if (lap <= *kWarmUpLaps) limit = limit_from(held, rank);
    ASSERT_TRUE(within(held, limit)) << to_string(held) << "; the limit is " << to_string(limit);
  }
}

}  // namespace
}  // namespace symmem::test
