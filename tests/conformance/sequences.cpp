// One call after another: scratch is reused, epochs grow and wrap, and ranks drift apart.
#include <cstdint>

#include "conformance/conformance.hpp"

namespace symmem::test {
namespace {

RANK_TEST(Sequence, SizesAlternateAcrossEveryThreshold) {
  Random random = shared_random('t');
  Bench& bench = bench_of(rank);
  std::vector<Case> cases;
  // Thresholds are powers of two.
  for (std::size_t threshold = 256; threshold <= 512 * kKiB; threshold *= 2) {
    for (const Kind kind : {Kind::all_reduce, random.pick(kKinds)}) {
      for (const std::size_t bytes : {threshold + 16, std::size_t{8}, threshold, threshold / 2}) {
        Case call = random_case(kind, random, bench.group(), kKiB);
        call.kernel = {};
        cases.push_back(sized(call, bytes, rank.size()));
      }
    }
  }
  ASSERT_TRUE(bench.run(cases, slow_down(rank, 0)));
  ASSERT_TRUE(bench.run(cases, slow_down(rank, rank.size() - 1)));
}

// The delays fall between a copy into scratch and its flag, and between a flag and the reads.
RANK_TEST(Sequence, DelaysAtEveryProtocolStep) {
  Bench& bench = bench_of(rank, Tuning::jittery);
  for (const std::size_t bytes : {std::size_t{256}, 8 * kKiB, 200 * kKiB}) {
    for (const Placement placement : {Placement::ordinary, Placement::symmetric}) {
      ASSERT_TRUE(bench.run(every_kernel(bench.group(), bytes, placement)));
    }
  }
}

RANK_TEST(Sequence, InputOverwrittenStraightAfterEachCall) {
  for (const Tuning tuning : kTunings) {
    Bench& bench = bench_of(rank, tuning);
    for (const std::size_t bytes : {std::size_t{512}, 160 * kKiB}) {
      std::vector<Case> cases = every_kernel(bench.group(), bytes, Placement::symmetric);
      for (Case& call : cases) call.scribble = true;
      ASSERT_TRUE(bench.run(cases, slow_down(rank, 1)));
    }
  }
}

// The root of a broadcast, and the others in a gather, need no data from anyone.
RANK_TEST(Sequence, AFastRankCannotRunAhead) {
  for (const Kind kind : {Kind::broadcast, Kind::scatter, Kind::gather, Kind::reduce, Kind::send}) {
    std::array<Case, 32> cases;
    for (std::size_t number = 0; number < cases.size(); ++number) {
      cases[number] = {.kind = kind,
                       .count = number % 4 == 3 ? 0U : 24U,
                       .root = rank.size() - 1,
                       .phase = number * 100};
    }
    ASSERT_TRUE(bench_of(rank).run(cases, slow_down(rank, 0)));
    ASSERT_TRUE(bench_of(rank).run(cases, slow_down(rank, rank.size() - 1)));
  }
}

/// Every kernel. Each `round` has the same shapes and new data.
std::vector<Case> calls_of_round(const Group& group, std::size_t round) {
  std::vector<Case> cases = every_kernel(group, 20 * kKiB, Placement::ordinary);
  for (const Case& call : every_kernel(group, 4 * kKiB, Placement::symmetric))
    cases.push_back(call);
  for (Case& call : cases) call.phase += 101 * round;
  return cases;
}

RANK_TEST(Epochs, PassTheSignBitAndTheWrap) {
  for (const int bit : {31, 32}) {
    Bench bench = make_bench(rank, rank.make_group());
    fast_forward(rank, bench.group(), (std::uint64_t{1} << bit) - 4);
    for (std::size_t round = 0; round < 3; ++round) {
      ASSERT_TRUE(bench.run(calls_of_round(bench.group(), round), slow_down(rank, 1))) << bit;
    }
  }
}

// Two calls fill both halves of the scratch. Then the epochs go all the way round, to where the old
// flags have the values that the next two calls wait for, and the senders are late.
RANK_TEST(Epochs, NoStalePacketIsAcceptedAfterAWholeWrap) {
  // The two sizes lie on either side of this limit.
  Bench bench = make_bench(rank, rank.make_group({}, {{"SYMMEM_PACKET_LIMIT", "1536"}}));
  std::size_t phase = 0;
  for (const auto& [kind, algorithm] : {std::pair{Kind::all_reduce, Algorithm::one_shot},
                                        {Kind::all_reduce, Algorithm::two_shot},
                                        {Kind::all_gather, Algorithm::automatic},
                                        {Kind::send_recv, Algorithm::automatic},
                                        {Kind::put, Algorithm::automatic}}) {
    for (const std::size_t bytes : {std::size_t{512}, 20 * kKiB}) {
      // Counters that skip 0, or take two steps in a call, come round a little sooner.
      for (const std::uint64_t short_of_wrap : {2, 3, 4, 2}) {
        const Case call = sized({.kind = kind,
                                 .algorithm = algorithm,
                                 .root = 1 % rank.size(),
                                 .placement = Placement::ordinary},
                                bytes, rank.size());
        std::array pair{call, call};
        for (Case& one : pair) one.phase = phase += 17;
        ASSERT_TRUE(bench.run(pair, slow_down(rank, 1)));
        fast_forward(rank, bench.group(), (std::uint64_t{1} << 32) - short_of_wrap);
      }
    }
  }
}

}  // namespace
}  // namespace symmem::test
