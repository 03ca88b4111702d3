// Calls finish on whatever SMs there are, and give up all but one while they wait.
#include <algorithm>
#include <chrono>
#include <thread>

#include "conformance/conformance.hpp"
#include "workload/crowding.hpp"
#include "workload/words.hpp"

#define NEEDS_GPU_THREADS()                                                                      \
  if (!rank.on_gpu() || rank.layout().as != As::threads || rank.size() < 2 || rank.size() > 4 || \
      !has_the_whole_gpu())                                                                      \
  GTEST_SKIP() << "it needs --device=cuda and 2 to 4 threads, with the whole GPU"

namespace symmem::test {
namespace {

/// Of packets in one turn and in several, and past them.
constexpr std::array kSizes{12 * kKiB, 384 * kKiB, 1280 * kKiB};

std::vector<Case> calls_with_data(const Group& group, std::size_t bytes, Placement placement) {
  std::vector<Case> cases = every_kernel(group, bytes, placement);
  std::erase_if(cases, [](const Case& call) {
    return !moves_data(call.kind) || call.kind >= Kind::put ||
           call.algorithm == Algorithm::copy_engine;
  });
  return cases;
}

// In place, a block that did any of its work twice would send sums in place of summands.
RANK_TEST(CudaResidency, ALeaderFinishesWhatItsRecalledBlocksBegan) {
  if (!rank.on_gpu() || rank.size() < 2)
    GTEST_SKIP() << "it needs --device=cuda, and several ranks";
  Bench& bench = bench_of(rank);
  const auto be_late = [&] {
    rank.stream().synchronize();
    rank.meet();
    if (rank.index() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(60));
  };
  for (const std::size_t bytes : kSizes) {
    std::vector<Case> cases = calls_with_data(bench.group(), bytes, Placement::symmetric);
    for (Case& call : cases) call.in_place = true;
    ASSERT_TRUE(bench.run(cases, be_late));
  }
}

// Leaders recall after 20 ms. If the late rank's packets land just then, some warps of a block go
// on to wait for results that other ranks' recalled warps owe them, or in the norm their own
// rank's.
RANK_TEST(CudaResidency, ARecallMayFallBetweenTheShotsOfATwoShot) {
  if (!rank.on_gpu() || rank.size() < 3) GTEST_SKIP() << "it needs --device=cuda, and 3 ranks";
  for (const Kind kind : {Kind::all_reduce, Kind::all_reduce_rms_norm}) {
    Case call = sized({.kind = kind, .in_place = true}, kSizes[1], rank.size());
    call.kernel = "two_shot_ll";
    std::chrono::microseconds delay(19'800);
    const auto be_late = [&] {
      rank.stream().synchronize();
      rank.meet();
      if (rank.index() == 2) std::this_thread::sleep_for(delay);
      delay += std::chrono::microseconds(50);
    };
    EXPECT_TRUE(bench_of(rank).run(std::vector(40, call), be_late));
  }
}

RANK_TEST(CudaResidency, EveryCallFinishesOnOneSmARank) {
  NEEDS_GPU_THREADS();
  for (const Tuning tuning : kTunings) {
    rank.meet();  // The last crowd has left.
    Bench& bench = bench_of(rank, tuning);
    rank.meet();
    const auto crowded = crowd(rank.device(), rank.size());
    for (const std::size_t bytes : kSizes) {
      for (const Placement placement : {Placement::symmetric, Placement::ordinary}) {
        ASSERT_TRUE(bench.run(calls_with_data(bench.group(), bytes, placement)));
      }
    }
  }
}

// Any one of the kernels could fill the SMs that are left.
RANK_TEST(CudaResidency, RanksMayStartTheirGroupsInOppositeOrders) {
  NEEDS_GPU_THREADS();
  constexpr int kGroups = 3;
  std::vector<Bench> benches;
  benches.reserve(kGroups);
  for (int group = 0; group < kGroups; ++group) {
    benches.emplace_back(rank.make_group(), rank.create_stream(), 8 * kMiB);
  }
  if (rank.index() % 2 == 1) std::ranges::reverse(benches);
  rank.meet();

  const auto crowded = crowd(rank.device(), kGroups * rank.size());
  for (const std::size_t bytes : kSizes) {
    for (const Kind kind : {Kind::all_reduce, Kind::reduce_scatter, Kind::send_recv}) {
      const Case call = sized({.kind = kind, .placement = Placement::ordinary}, bytes, rank.size());
      for (Bench& bench : benches) bench.prepare({&call, 1});
      for (Bench& bench : benches) bench.issue(0);
      for (Bench& bench : benches) ASSERT_TRUE(bench.check());
    }
  }
}

// The other ranks call only once rank 0's compute is done, as they might had it fed them.
RANK_TEST(CudaResidency, ACallThatWaitsMakesRoomForCompute) {
  NEEDS_GPU_THREADS();
  Bench& bench = bench_of(rank);
  Stream& compute = second_stream(rank);
  rank.meet();
  const auto crowded = crowd(rank.device(), rank.size());
  for (const Case& call : calls_with_data(bench.group(), kSizes[1], Placement::ordinary)) {
    bench.prepare({&call, 1});
    if (rank.index() == 0) {
      bench.issue(0);
      launch_wide_kernel(compute);
      compute.synchronize();
    }
    rank.meet();
    if (rank.index() != 0) bench.issue(0);
    ASSERT_TRUE(bench.check());
  }
}

// Rank 0's first block cannot end before its other blocks have sent their stripes.
RANK_TEST(CudaResidency, ABatchOnOneSmWaitsForItsOwnReply) {
  NEEDS_GPU_THREADS();
  constexpr std::size_t kWords = 256 * kKiB;
  Group& group = bench_of(rank).group();
  const Memory memory = rank.device().allocate(2 * kWords * sizeof(std::uint32_t));
  const Span<std::uint32_t> question = memory.span<std::uint32_t>().subspan(0, kWords);
  const Span<std::uint32_t> reply = memory.span<std::uint32_t>().subspan(kWords, kWords);
  fill(rank, memory.span<std::uint32_t>(), 0xDEAD);
  if (rank.index() == 0) fill(rank, question, 42);
  rank.stream().synchronize();
  rank.meet();

  const auto crowded = crowd(rank.device(), 2);
  if (rank.index() == 0) {
    group.send_recv(std::array{Send{question, 1}}, std::array{Recv{reply, 1}}, {rank.stream()});
  } else if (rank.index() == 1) {
    group.recv(reply, 0, {rank.stream()});
    group.send(reply, 0, {rank.stream()});
  }
  group.synchronize(rank.stream());
  EXPECT_TRUE(all_equal(rank, reply, rank.index() < 2 ? 42 : 0xDEAD));
}

}  // namespace
}  // namespace symmem::test
