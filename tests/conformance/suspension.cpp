// `suspend` and `resume`: what is given back, and what survives.
#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <map>

#include <symmem/tuning.hpp>
#include "conformance/experts.hpp"
#include "workload/cuda.hpp"
#include "workload/words.hpp"

namespace symmem::test {
namespace {

void suspend_and_resume(Group& group) {
  group.suspend();
  group.resume();
}

/// Collective. On a GPU, what all processes use. On the host, the pages of this one's shared files.
std::int64_t memory_in_use(Rank& rank) {
  rank.meet();
  std::map<ino_t, std::int64_t> files;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    struct stat status{};
    const bool is_memory_file = ::stat(entry.path().c_str(), &status) == 0 && status.st_nlink == 0;
    if (is_memory_file) files[status.st_ino] = status.st_blocks * 512;
  }
  std::int64_t bytes = 0;
  for (const auto& [inode, allocated] : files) bytes += allocated;
  if (rank.on_gpu()) bytes = static_cast<std::int64_t>(used_gpu_memory());
  rank.meet();
  return bytes;
}

// The work before each suspend is still queued, and an odd number of calls changes the parity.
RANK_TEST(Suspension, EveryKernelIsRightBeforeAndAfter) {
  Bench& bench = bench_of(rank);
  for (const Placement placement : {Placement::symmetric, Placement::ordinary, Placement::mixed}) {
    bench.prepare(every_call(bench.group(), 4 * kKiB, placement));
    bench.issue_all(slow_down(rank, 1));
    suspend_and_resume(bench.group());
    ASSERT_TRUE(bench.check());
    ASSERT_TRUE(bench.run(every_kernel(bench.group(), 4 * kKiB, placement)));
    ASSERT_TRUE(bench.run({.count = 100'000, .placement = placement}));
  }
}

RANK_TEST(Suspension, AtTheTurnOfThePacketFlags) {
  Bench bench = make_bench(rank, rank.make_group());
  fast_forward(rank, bench.group(), (std::uint64_t{1} << 31) - 4);
  for (std::size_t call = 0; call < 6; ++call) {
    ASSERT_TRUE(bench.run({.count = 100, .phase = call}));
    ASSERT_TRUE(bench.run({.kind = Kind::send_recv, .count = 100, .phase = call}));
    suspend_and_resume(bench.group());
  }
}

RANK_TEST(Suspension, KeepsBuffersSignalsAndMessages) {
  Group& group = bench_of(rank).group();
  const int next = (rank.index() + 1) % rank.size();
  const int previous = (rank.index() + rank.size() - 1) % rank.size();
  const Buffer buffer = group.allocate(2 * kKiB);
  const auto sent = buffer.local<std::uint32_t>().subspan(0, 256);
  const auto received = buffer.local<std::uint32_t>().subspan(256);
  fill(rank, sent, 100 + rank.index());
  group.put_signal(next, {.channel = 5, .stream = rank.stream()});
  if (rank.size() > 1) group.send(sent, next, {rank.stream()});

  group.suspend();
  EXPECT_TRUE(all_equal(rank, buffer.peer<std::uint32_t>(next).subspan(0, 256), 100 + next));
  group.resume();

  group.wait_signal(previous, {.channel = 5, .stream = rank.stream()});
  if (rank.size() > 1) {
    group.recv(received, previous, {rank.stream()});
    EXPECT_TRUE(all_equal(rank, received, 100 + previous));
  }
  group.synchronize(rank.stream());
  rank.meet();
}

RANK_TEST(Suspension, KeepsARoutersMapItsRoutesAndWhatItHasSent) {
  Random random = shared_random('s');
  ExpertBench& bench = expert_bench_of(rank);
  for (const ExpertLayout layout : kExpertLayouts) {
    Router router = make_router(rank, bench.group(), small_router(rank, layout));
    router.set_map(random_map(random, router.options(), rank.size()), {rank.stream()});
    std::vector cases(2, full_batch(router.options()));
    cases[1].halves = cases[1].values = true;
    bench.before_each = bench.between_halves = [&] { suspend_and_resume(bench.group()); };
    bench.prepare(router, cases);  // Not `run`, since a suspend would wait for its crowd.
    bench.issue_all();
    EXPECT_TRUE(bench.check());
    bench.before_each = bench.between_halves = {};
  }
}

RANK_TEST(Suspension, KeepsTheStatistics) {
  Bench& bench = bench_of(rank);
  Group& group = bench.group();
  const auto calls = [&] {
    std::uint64_t total = 0;
    for (const CallStatistics& row : group.statistics().collectives) total += row.calls;
    return total;
  };
  const std::uint64_t before = calls();
  ASSERT_TRUE(bench.run({.count = 100}));
  group.suspend();
  EXPECT_EQ(calls(), before + 1);
  group.resume();
  ASSERT_TRUE(bench.run({.count = 100}));
  EXPECT_EQ(calls(), before + 2);
}

RANK_TEST(Suspension, RefusesCallsByNameAndStaysHealthy) {
  Bench& bench = bench_of(rank);
  Group& group = bench.group();
  const auto is_refused = [](const auto& call, std::string_view phrase = "group is suspended") {
    return is_error(error_of(call), ErrorCode::invalid_argument, {phrase});
  };
  EXPECT_TRUE(is_refused([&] { group.resume(); }, "not suspended"));
  Router router = make_router(rank, group, small_router(rank, ExpertLayout::flat));
  const std::vector<Case> cases = every_call(group, 256, Placement::symmetric);
  bench.prepare(cases);

  group.suspend();
  for (std::size_t number = 0; number < cases.size(); ++number) {
    if (cases[number].kind == Kind::send) continue;  // A rank may have no partner.
    EXPECT_TRUE(is_refused([&] { bench.issue(number); })) << to_string(cases[number]);
  }
  EXPECT_TRUE(is_refused([&] { group.suspend(); }));
  EXPECT_TRUE(is_refused([&] { return group.allocate(8); }));
  EXPECT_TRUE(is_refused([&] { return group.split(0, 0); }));
  EXPECT_TRUE(is_refused([&] { router.set_map(router.map(), {rank.stream()}); }));
  EXPECT_TRUE(is_refused([&] { return Router(group, router.options()); }));
  group.synchronize(rank.stream());
  EXPECT_FALSE(group.status());
  group.resume();
  EXPECT_TRUE(bench.run(cases));
}

RANK_TEST(Suspension, GivesBackWhatItsUsageSays) {
  Group group = rank.make_group();
  if (topology_of(group) == Topology::host_memory) {
    GTEST_SKIP() << "without peer access, the scratch takes none of the GPU's memory";
  }
  const MemoryUsage alone = group.memory_usage();
  const Buffer buffer = group.allocate(3 * kMiB);
  const Router router = make_router(
      rank, group,
      {.experts = 64, .top_k = 1, .hidden = 4096, .max_tokens = rank.on_gpu() ? 4096U : 256U});
  const MemoryUsage active = group.memory_usage();
  EXPECT_EQ(alone.buffers, 0);
  EXPECT_GE(active.buffers, buffer.size());
  EXPECT_LE(active.buffers, buffer.size() + 2 * kMiB);
  EXPECT_GT(active.suspendable, alone.suspendable + router.scratch_bytes() * 9 / 10);

  // Other programs may change a GPU's use meanwhile, but not by this much in every attempt.
  const auto expected = static_cast<std::int64_t>(active.suspendable);
  const bool counts_all = rank.on_gpu() || rank.layout().as == As::threads;
  const std::int64_t least = expected * (counts_all ? rank.size() : 1) * 8 / 10;
  bool seen = false;
  for (int attempt = 0; attempt < 10 && !seen; ++attempt) {
    const std::int64_t before = memory_in_use(rank);
    group.suspend();
    const std::int64_t during = memory_in_use(rank);
    EXPECT_EQ(group.memory_usage().held(), active.held() - active.suspendable);
    group.resume();
    const std::int64_t change = smaller(before, memory_in_use(rank)) - during;
    seen = rank.gather(change >= least ? 1 : 0) == std::vector(rank.size(), 1);
  }
  EXPECT_TRUE(seen);
  EXPECT_EQ(group.memory_usage().held(), active.held());
}

}  // namespace
}  // namespace symmem::test
