// Calls and bytes, against what the test has issued.
#include <algorithm>
#include <tuple>
#include <vector>

#include "base/concat.hpp"
#include "harness/background.hpp"
#include "harness/errors.hpp"
#include "statistics/support.hpp"

namespace symmem::test {
namespace {

RANK_TEST(Counts, StartEmptyWhateverSetUpHasDone) {
  Bench bench = new_bench(rank);
  bench.group().synchronize(rank.stream());
  const Statistics statistics = bench.group().statistics();
  EXPECT_TRUE(statistics.collectives.empty());
  EXPECT_EQ(statistics.waited_for, std::vector(rank.size(), Seconds(0)));
}

RANK_TEST(Counts, AreThoseOfEveryCallOnEveryKernel) {
  Bench bench = new_bench(rank);
  Counts expected;
  for (const std::size_t bytes : {std::size_t{960}, 96 * kKiB}) {
    const std::vector<Case> cases = every_kernel(bench.group(), bytes, Placement::symmetric);
    bench.prepare(cases);
    bench.issue_all();
    ASSERT_TRUE(bench.check());
    expect_cases(expected, bench, cases);
    EXPECT_EQ(counts_of(bench.group().statistics()), expected);
  }
  EXPECT_TRUE(std::ranges::is_sorted(
      bench.group().statistics().collectives, {},
      [](const CallStatistics& entry) { return std::tie(entry.collective, entry.kernel); }));
}

RANK_TEST(Counts, OfARouterAreThoseOfItsTokens) {
  const std::uint64_t bytes = Experts::kOptions.max_tokens * Experts::kOptions.hidden * 2;
  for (const bool halves : {false, true}) {
    Experts experts(rank, halves);
    experts.bench.issue_all();
    ASSERT_TRUE(experts.bench.check());
    Counts counts;
    for (const CallStatistics& entry : experts.bench.group().statistics().collectives) {
      counts[entry.collective].first += entry.calls;
      counts[entry.collective].second += entry.bytes;
    }
    const Counts whole{{"dispatch", {1, bytes}}, {"combine", {1, bytes}}};
    const Counts split{
        {"send_dispatch", {1, bytes}}, {"send_combine", {1, bytes}}, {"receive", {2, 0}}};
    EXPECT_EQ(counts, halves ? split : whole);
  }
}

RANK_TEST(Counts, IncludeCallsThatQueueNoKernel) {
  Group group = rank.make_group();
  const Buffer buffer = group.allocate(64);
  const Span<std::byte> data = buffer.local<std::byte>();
  group.put(data.subspan(0, 24), data.subspan(32, 24), rank.index(), {.stream = rank.stream()});
  group.send_recv({}, {}, {rank.stream()});
  group.synchronize(rank.stream());
  EXPECT_EQ(counts_of(group.statistics()), (Counts{{"put", {1, 24}}, {"send_recv", {1, 0}}}));
}

RANK_TEST(Counts, LoseNoCallOfThreadsThatCallAtOnce) {
  constexpr int kThreads = 6;
  const int calls = rank.on_gpu() ? 100 : 5000;
  Group group = rank.make_group();
  std::vector<Background> threads;
  threads.reserve(kThreads);
  for (int channel = 0; channel < kThreads; ++channel) {
    threads.emplace_back([&, channel] {
      for (int call = 0; call < calls; ++call) {
        group.put_signal(rank.index(), {channel, rank.stream()});
      }
    });
  }
  for (Background& thread : threads) thread.join();
  group.synchronize(rank.stream());
  EXPECT_EQ(counts_of(group.statistics()), (Counts{{"put_signal", {kThreads * calls, 0}}}));
}

RANK_TEST(Counts, SurviveASuspend) {
  Group group = rank.make_group();
  for (std::uint64_t calls = 1; calls <= 2; ++calls) {
    const Counts expected{{"barrier flags", {calls, 0}}};
    group.barrier({.stream = rank.stream()});
    group.suspend();
    EXPECT_EQ(counts_of(group.statistics()), expected);
    group.resume();
    EXPECT_EQ(counts_of(group.statistics()), expected);
  }
}

RANK_TEST(Counts, OutliveAFaultAndLeaveOutTheCallThatFailed) {
  Group group = rank.make_group({}, {{"SYMMEM_LOG", "off"}});
  group.barrier({.stream = rank.stream()});
  group.synchronize(rank.stream());
  rank.meet();
  EXPECT_TRUE(error_of([&] {
    group.barrier({.stream = rank.stream(), .tag = static_cast<std::uint32_t>(rank.index())});
    group.synchronize(rank.stream());
  }));
  EXPECT_EQ(counts_of(group.statistics()), (Counts{{"barrier flags", {1, 0}}}));
  rank.stream().synchronize();
}

}  // namespace
}  // namespace symmem::test
