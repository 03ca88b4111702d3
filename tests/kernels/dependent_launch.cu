// Collectives that may start early, behind a kernel that lets them.

#include <symmem/device/kernel.cuh>
#include <symmem/device/session.cuh>

#include <symmem/arithmetic.hpp>
#include "harness/suite.hpp"
#include "workload/bench.hpp"

namespace symmem::test {
namespace {

/// The epoch of the last header that this rank has sent.
__device__ std::uint64_t announced(const GroupHandle& group) {
  std::uint64_t epoch = 0;
  for (const auto& set : detail::workspace(group).headers) {
    const auto* header = reinterpret_cast<const device::Packet*>(set[group.rank]);
    epoch = larger(epoch, device::load_packet(header).flag);
  }
  return epoch;
}

__device__ void release_successor() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/// Lets the next kernel start, lingers, and counts it if it begins a collective meanwhile.
__global__ void linger(GroupHandle group, unsigned* early_starts) {
  const std::uint64_t before = announced(group);
  release_successor();
  const bool moved =
      detail::spin_until([&] { return announced(group) != before; },
                         [](std::uint64_t waited_ns) { return waited_ns > 200'000; });
  if (moved) ++*early_starts;
}

struct Sightings {
  bool drew_early;
  std::uint64_t announced;
};

/// Fails the group once the next kernel has drawn its epoch, when all still looked well.
__global__ void fail_late(GroupHandle group, Sightings* seen) {
  const std::uint64_t* started = &group.internal.state->collectives.started;
  const std::uint64_t before = device::load_flag(started, std::memory_order_acquire);
  release_successor();
  seen->drew_early = detail::spin_until(
      [&] { return device::load_flag(started, std::memory_order_relaxed) != before; },
      [](std::uint64_t waited_ns) { return waited_ns > 500'000'000; });
  detail::report(group, detail::Cause::refused, group.rank);
}

__global__ void note_announced(GroupHandle group, Sightings* seen) {
  seen->announced = announced(group);
}

RANK_TEST(DependentLaunch, NoCollectiveBeginsBeforeTheKernelAheadEnds) {
  Bench bench(rank.make_group({}, {{"SYMMEM_DEPENDENT_LAUNCH", "on"}}), rank.stream(), 16 * kMiB);
  const Buffer buffer = bench.group().allocate(kKiB);
  const Memory memory = rank.device().allocate(sizeof(unsigned), MemoryKind::pinned_host);
  unsigned& early_starts = memory.span<unsigned>().host()[0];
  early_starts = 0;
  const auto launch = [&] {
    linger<<<1, 1, 0, rank.stream().native()>>>(buffer.handle().group, &early_starts);
  };
  launch();  // Loads the kernel while no rank spins.
  rank.stream().synchronize();
  rank.meet();

  for (const std::size_t bytes : {kKiB, 192 * kKiB, kMiB}) {
    for (const Placement placement : {Placement::symmetric, Placement::ordinary}) {
      const std::vector<Case> cases = every_call(bench.group(), bytes, placement);
      ASSERT_TRUE(bench.run(cases, launch));
      ASSERT_TRUE(bench.run(cases));
    }
  }
  EXPECT_EQ(early_starts, 0U);
}

RANK_TEST(DependentLaunch, ACallThatStartedBehindAKernelThatFailsDoesNotRun) {
  Group group = rank.make_group({.drain = Drain::at_once}, {{"SYMMEM_DEPENDENT_LAUNCH", "on"}});
  if (group.size() == 1) GTEST_SKIP() << "a rank on its own sends no packets";
  const Buffer buffer = group.allocate(kKiB);
  const GroupHandle handle = buffer.handle().group;
  const Memory memory = rank.device().allocate(sizeof(Sightings), MemoryKind::pinned_host);
  auto* seen = static_cast<Sightings*>(memory.data());
  cudaFuncAttributes attributes{};  // Loads the kernels while no rank spins.
  ASSERT_EQ(cudaFuncGetAttributes(&attributes, fail_late), cudaSuccess);
  ASSERT_EQ(cudaFuncGetAttributes(&attributes, note_announced), cudaSuccess);
  const auto all_reduce = [&] {
    group.all_reduce(buffer.local<float>(), buffer.local<float>(),
                     {.stream = rank.stream(), .kernel = "one_shot_ll"});
  };
  all_reduce();
  note_announced<<<1, 1, 0, rank.stream().native()>>>(handle, seen);
  group.synchronize(rank.stream());
  const std::uint64_t before = seen->announced;
  rank.meet();

  if (group.rank() == 0) {
    fail_late<<<1, 1, 0, rank.stream().native()>>>(handle, seen);
    all_reduce();
    note_announced<<<1, 1, 0, rank.stream().native()>>>(handle, seen);
    EXPECT_THROW(group.synchronize(rank.stream()), Error);
    EXPECT_TRUE(seen->drew_early || attributes.ptxVersion < 90);
    EXPECT_EQ(seen->announced, before);
  }
  rank.meet();
}

}  // namespace
}  // namespace symmem::test
