#include "statistics/support.hpp"

#include <algorithm>
#include <thread>
#include <vector>

#include "base/concat.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

Router router_on(Rank& rank, const Group& group) {
  rank.meet();
  Router router(group, Experts::kOptions);
  rank.meet();
  return router;
}

Seconds time_in_calls(const Statistics& statistics) {
  Seconds total{};
  for (const CallStatistics& entry : statistics.collectives) total += entry.time;
  return total;
}

/// One attempt of `names_alone`, as this rank sees it.
testing::AssertionResult attempt_with(Rank& rank, Group& group, int late, Seconds delay,
                                      const std::function<void()>& call) {
  const Statistics before = group.statistics();
  const Clock::time_point start = Clock::now();
  rank.meet();
  if (rank.index() == late) std::this_thread::sleep_for(delay);
  call();
  group.synchronize(rank.stream());
  const Seconds elapsed = (Clock::now() - start) * 1.01;  // The clocks' rates may differ a little.
  const Statistics after = group.statistics();

  const Seconds in_calls = time_in_calls(after) - time_in_calls(before);
  bool right = in_calls <= elapsed && (rank.index() == late || in_calls >= delay / 2);
  testing::Message text;
  text << "rank " << late << " was " << delay.count() << " s late, and rank " << rank.index()
       << " spent " << in_calls.count() << " s of " << elapsed.count() << " in calls, waiting for";
  for (int peer = 0; peer < rank.size(); ++peer) {
    const Seconds waited = after.waited_for.at(peer) - before.waited_for.at(peer);
    right &= peer == late && peer != rank.index() ? waited >= delay / 2 && waited <= elapsed
                                                  : waited <= delay / 4;
    text << " " << waited.count();
  }
  return testing::AssertionResult(right) << text;
}

}  // namespace

Counts counts_of(const Statistics& statistics) {
  Counts counts;
  for (const auto& [collective, kernel, calls, bytes, time] : statistics.collectives) {
    const std::string name = kernel.empty() ? collective : concat(collective, " ", kernel);
    EXPECT_TRUE(counts.emplace(name, std::pair(calls, bytes)).second) << name << " is there twice";
    EXPECT_GT(time.count(), 0) << name;
  }
  return counts;
}

void expect_cases(Counts& counts, Bench& bench, std::span<const Case> cases, int times) {
  const int rank = bench.group().rank();
  const int size = bench.group().size();
  const auto add = [&](const std::string& name, std::uint64_t calls, std::uint64_t bytes = 0) {
    counts[name].first += times * calls;
    counts[name].second += times * bytes;
  };
  const auto add_signals = [&](std::uint64_t put, std::uint64_t taken) {
    add("put_signal", put);
    add("wait_signal", taken);
  };

  for (std::size_t number = 0; const Case& call : cases) {
    const std::string name = concat(call.kind, " ", bench.kernel(number++));
    const std::size_t piece = call.count * size_of(call.type);
    const std::size_t largest = largest_operand(call, size) * size_of(call.type);
    switch (call.kind) {
      case Kind::barrier: add(name, 1); break;
      case Kind::gather:
      case Kind::scatter: add(name, 1, piece); break;
      case Kind::channel_barrier: add("barrier", 1); break;
      case Kind::signals: add_signals(call.rows, call.rows); break;
      case Kind::send:
        if ((call.root + size - rank) % size == rank) break;
        add("send", 1, piece);
        add("recv", 1, piece);
        break;
      case Kind::send_recv: add("send_recv", 1, 2 * largest); break;
      case Kind::put:
        add("put", 1, piece);
        add_signals(1, 2);
        break;
      case Kind::get:
        add("get", 1, piece);
        add_signals(2, 2);
        break;
      default: add(name, 1, largest);
    }
  }
}

Bench new_bench(Rank& rank, const Variables& variables) {
  Group group = rank.make_group({}, variables);
  rank.meet();
  Bench bench(std::move(group), rank.stream(), 16 * kMiB);
  rank.meet();
  return bench;
}

Experts::Experts(Rank& rank, bool halves)
    : bench(rank.make_group(), rank.stream(), kMiB), router(router_on(rank, bench.group())) {
  ExpertCase batch = full_batch(kOptions);
  batch.halves = halves;
  bench.prepare(router, batch);
  rank.stream().synchronize();
}

testing::AssertionResult names_alone(Rank& rank, Group& group, int late,
                                     const std::function<void()>& call) {
  constexpr int kAttemptsAtOneDelay = 3;
  constexpr Seconds kLongestDelay = 640ms;
  testing::AssertionResult result = testing::AssertionFailure();
  for (Seconds delay = 5ms; delay <= kLongestDelay; delay *= 2) {
    for (int attempt = 0; attempt < kAttemptsAtOneDelay; ++attempt) {
      result = attempt_with(rank, group, late, delay, call);
      if (std::ranges::count(rank.gather(result ? 1 : 0), 1) == rank.size()) {
        if (delay > 5ms && rank.index() == 0) GTEST_LOG_(INFO) << "settled: " << result.message();
        return result;
      }
    }
  }
  return testing::AssertionFailure()
         << (result ? "another rank disagrees; " : "") << result.message();
}

bool eventually(const Rank& rank, const std::function<bool()>& condition) {
  const auto deadline = Clock::now() + rank.layout().timeout / 2;
  while (!condition()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

}  // namespace symmem::test
