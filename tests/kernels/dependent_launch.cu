// Collectives that may start early, behind a kernel that lets them.

#include <symmem/device/kernel.cuh>

#include <symmem/arithmetic.hpp>
#include "harness/suite.hpp"
#include "workload/bench.hpp"

namespace symmem::test {
namespace {

/// Lets the next kernel start, lingers, and counts it if it begins a collective meanwhile.
__global__ void linger(GroupHandle group, unsigned* early_starts) {
  const std::uint64_t* started = &group.internal.state->collectives.started;
  const std::uint64_t before = device::load_flag(started, std::memory_order_acquire);
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  const bool moved = detail::spin_until(
      [&] { return device::load_flag(started, std::memory_order_relaxed) != before; },
      [](std::uint64_t waited_ns) { return waited_ns > 200'000; });
  if (moved) ++*early_starts;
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

}  // namespace
}  // namespace symmem::test
