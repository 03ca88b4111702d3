// A rank that is late is named, and no other.
#include <algorithm>
#include <thread>
#include <vector>

#include <symmem/adapter.hpp>

#include "harness/background.hpp"
#include "statistics/support.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;

RANK_TEST(Waits, NameTheLateRankOfEveryCollectiveOnEveryKernel) {
  Bench bench = new_bench(rank);
  int turn = 0;
  for (const Case& call : every_kernel(bench.group(), 48 * kKiB, Placement::mixed)) {
    if (call.kind > Kind::channel_barrier && call.kind != Kind::send_recv) continue;
    bench.prepare({&call, 1});
    ASSERT_TRUE(names_alone(rank, bench.group(), turn++ % rank.size(), [&] { bench.issue(0); }))
        << to_string(call);
  }
}

RANK_TEST(Waits, NameTheLateRankOfARouter) {
  for (const bool halves : {false, true}) {
    Experts experts(rank, halves);
    EXPECT_TRUE(names_alone(rank, experts.bench.group(), 1, [&] { experts.bench.issue_all(); }));
  }
}

RANK_TEST(Waits, NameTheLateSenderOfAMessageOrSignal) {
  constexpr int kSender = 1;
  Group group = rank.make_group();
  const Buffer buffer = group.allocate(kMiB);
  const auto from_sender = [&](const auto& send, const auto& receive) {
    return names_alone(rank, group, kSender, [&] {
      if (rank.index() != kSender) return receive();
      for (int peer = 0; peer < rank.size(); ++peer) {
        if (peer != kSender) send(peer);
      }
    });
  };
  for (const std::size_t bytes : {std::size_t{256}, buffer.size()}) {
    const Span<std::byte> data = buffer.local<std::byte>().subspan(0, bytes);
    EXPECT_TRUE(from_sender([&](int peer) { group.send(data, peer, {rank.stream()}); },
                            [&] { group.recv(data, kSender, {rank.stream()}); }));
  }
  EXPECT_TRUE(from_sender([&](int peer) { group.put_signal(peer, {0, rank.stream()}); },
                          [&] { group.wait_signal(kSender, {0, rank.stream()}); }));
}

RANK_TEST(Waits, OfSeveralThreadsForOneRankCountOnce) {
  if (rank.on_gpu()) GTEST_SKIP() << "there, every collective has many threads that wait";
  constexpr int kThreads = 3;
  Group group = rank.make_group();
  std::vector<Background> threads;
  threads.reserve(kThreads);
  const auto start = std::chrono::steady_clock::now();
  for (int channel = 0; channel < kThreads; ++channel) {
    threads.emplace_back([&, channel] { group.wait_signal(0, {channel}); });
  }
  const auto waited = [&] { return group.statistics().waited_for[0]; };
  EXPECT_TRUE(rank.index() == 0 || eventually(rank, [&] { return waited() > 100ms; }));
  rank.meet();
  for (int signal = 0; rank.index() == 0 && signal < kThreads * rank.size(); ++signal) {
    group.put_signal(signal / kThreads, {signal % kThreads});
  }
  for (Background& thread : threads) thread.join();
  const Seconds total = waited();
  EXPECT_LE(total, std::chrono::steady_clock::now() - start);
}

RANK_TEST(Waits, ThatEndWithinALongerOneTakeNothingFromIt) {
  if (rank.on_gpu()) GTEST_SKIP() << "it is about the host's waits";
  Group group = rank.make_group();
  const auto start = std::chrono::steady_clock::now();
  std::shared_ptr<void> longer = rank.index() == 1 ? count_wait(group, 0) : nullptr;
  std::this_thread::sleep_for(200ms);
  rank.meet();
  if (rank.index() == 0) {
    std::this_thread::sleep_for(30ms);
    group.put_signal(1);
  } else if (rank.index() == 1) {
    group.wait_signal(0);
    longer.reset();
    const Seconds total = group.statistics().waited_for[0];
    EXPECT_GE(total, 200ms);
    EXPECT_LE(total, std::chrono::steady_clock::now() - start);
  }
  rank.meet();
}

// Only the last rank wakes a host rank that sleeps, and both come within one of its naps.
RANK_TEST(Waits, ChargeEachRankOnlyUntilItArrives) {
  if (rank.size() < 3) GTEST_SKIP() << "it needs a rank that waits for two";
  Group group = rank.make_group();
  constexpr int kTrials = 7;
  int trials = 0;
  int right = 0;
  for (int attempt = 0; attempt < 100 && trials < kTrials; ++attempt) {
    const Seconds before = group.statistics().waited_for[1];
    rank.meet();
    if (rank.index() == 1) std::this_thread::sleep_for(5ms);
    if (rank.index() == 2) std::this_thread::sleep_for(15ms);
    const auto arrival = std::chrono::steady_clock::now();
    group.barrier({.stream = rank.stream()});
    group.synchronize(rank.stream());
    const auto arrivals = rank.gather(arrival);
    const Seconds first = arrivals[1] - arrivals[0];
    const Seconds second = arrivals[2] - arrivals[0];
    if (first < 2ms || second < first + 5ms) continue;  // The machine's load has mixed them up.
    ++trials;
    const Seconds waited = group.statistics().waited_for[1] - before;
    right += waited > first / 2 && waited < (first + second) / 2 ? 1 : 0;
  }
  if (trials < kTrials) GTEST_SKIP() << "the machine is too busy for ranks to arrive in order";
  EXPECT_TRUE(rank.index() != 0 || right > kTrials / 2) << right << " of " << kTrials;
}

// A rank that is a little late for every call is the usual straggler.
RANK_TEST(Waits, OfATenthOfAMillisecondAddUp) {
  constexpr int kCalls = 20;
  constexpr Seconds kDelay = 100us;
  Bench bench = new_bench(rank);
  const Case call{.count = 256};
  bench.prepare({&call, 1});
  const auto waited = [&] { return bench.group().statistics().waited_for[1]; };
  const auto is_seen = [&] {
    const Seconds before = waited();
    for (int number = 0; number < kCalls; ++number) {
      const auto until = std::chrono::steady_clock::now() + kDelay;
      while (rank.index() == 1 && std::chrono::steady_clock::now() < until) {
      }
      bench.issue(0);
      bench.group().synchronize(rank.stream());
    }
    return rank.gather(waited() - before > kCalls * kDelay / 2 ? 1 : 0).front() != 0;
  };
  bool seen = false;
  for (int attempt = 0; attempt < 50 && !seen; ++attempt) seen = is_seen();
  EXPECT_TRUE(seen);
}

}  // namespace
}  // namespace symmem::test
