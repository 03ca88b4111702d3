// Deferred release. The substitute fails any call that could wait for a spinning kernel.

#include <sys/wait.h>

#include <atomic>
#include <thread>

#include "driver/cluster.hpp"
#include "driver/graph.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;
using substitute::calls;

/// Long enough for the reaper to have done what it was going to.
void linger() { std::this_thread::sleep_for(20ms); }

template <class Condition>
bool eventually(const Condition& condition) {
  for (int attempt = 0; attempt < 5000 && !condition(); ++attempt) std::this_thread::sleep_for(1ms);
  return condition();
}

class Reaping : public testing::Test {
 protected:
  /// Launches a kernel that does not end until the result is dropped.
  std::shared_ptr<void> launch_slow(backend::Stream& stream) {
    auto spinning = substitute::spin(stream.view().native());
    gpu.launch(kernel, {1, 32}, &kernel, stream.view());
    return spinning;
  }

  std::weak_ptr<void> retire_something() {
    auto resource = std::make_shared<int>();
    std::weak_ptr<void> watched = resource;
    gpu.retire(std::move(resource));
    return watched;
  }

  /// Its release stalls the GPU.
  void drop_pinned(std::size_t bytes = 1000) { gpu.allocate(bytes, MemoryKind::pinned_host, {}); }

  Cluster cluster{threads_on_gpus({0, 1}), {.memory_bytes = 64 << 20}};
  gpu::Gpu& gpu = cluster.gpu();
  gpu::Kernel kernel = gpu.load(this);
  std::shared_ptr<backend::Stream> first = gpu.create_stream();
  std::shared_ptr<backend::Stream> second = gpu.create_stream();
};

TEST_F(Reaping, WithNothingQueuedAResourceGoesAtOnce) {
  gpu.launch(kernel, {1, 32}, &kernel, first->view());
  EXPECT_TRUE(retire_something().expired());
}

TEST_F(Reaping, AResourceWaitsForEarlierWorkOnEveryStream) {
  const auto memory = gpu.allocate(8, MemoryKind::device, {});
  auto kernel_runs = launch_slow(*first);
  auto copy_waits = substitute::spin(second->view().native());
  gpu.copy(memory->data, memory->data + 4, 4, second->view());
  const auto resource = retire_something();

  kernel_runs.reset();
  linger();
  EXPECT_FALSE(resource.expired());
  copy_waits.reset();
  EXPECT_TRUE(eventually([&] { return resource.expired(); }));
}

TEST_F(Reaping, AResourceDoesNotWaitForLaterWork) {
  auto earlier = launch_slow(*first);
  const auto resource = retire_something();
  const auto later = launch_slow(*first);
  earlier.reset();
  EXPECT_TRUE(eventually([&] { return resource.expired(); }));
}

TEST_F(Reaping, WhatIsRetiredBehindAGroupWaitsForThatGroupAlone) {
  std::uint64_t states[2] = {};
  const auto retire_behind = [&](void* state) {
    GroupHandle group{};
    group.internal.state = static_cast<detail::GroupState*>(state);
    auto resource = std::make_shared<int>();
    std::weak_ptr<void> watched = resource;
    gpu.retire_behind(group, std::move(resource));
    return watched;
  };
  auto own = substitute::spin(first->view().native());
  gpu.launch(kernel, {1, 32}, &kernel, first->view(), &states[0]);
  const auto others = launch_slow(*first);
  const auto memory = retire_something();

  EXPECT_TRUE(retire_behind(&states[1]).expired());
  const auto departure = retire_behind(&states[0]);
  linger();
  EXPECT_FALSE(departure.expired());
  own.reset();
  EXPECT_TRUE(eventually([&] { return departure.expired(); }));
  EXPECT_FALSE(memory.expired());
}

TEST_F(Reaping, AStreamCanFollowAGroupsCallsAndNothingAfterThem) {
  std::uint64_t state = 0;
  GroupHandle group{};
  group.internal.state = reinterpret_cast<detail::GroupState*>(&state);
  auto own = substitute::spin(first->view().native());
  gpu.launch(kernel, {1, 32}, &kernel, first->view(), group.internal.state);
  const auto later = launch_slow(*first);

  gpu.follow(group, second->view());
  EXPECT_FALSE(second->query());
  own.reset();
  EXPECT_TRUE(eventually([&] { return second->query(); }));
}

TEST_F(Reaping, WorkOnADestroyedStreamStillCounts) {
  auto spinning = launch_slow(*first);
  first.reset();
  const auto resource = retire_something();
  linger();
  EXPECT_FALSE(resource.expired());
  spinning.reset();
  EXPECT_TRUE(eventually([&] { return resource.expired(); }));
}

TEST_F(Reaping, AThreadThatCudaRefusesDoesNotTakeWorkForDone) {
  for (const std::string_view refused :
       {"cuEventQuery", substitute::kHip ? "hipGetDevice" : "cuCtxGetCurrent"}) {
    auto spinning = launch_slow(*first);
    substitute::sabotage([=, callback = std::this_thread::get_id()](std::string_view call, int) {
      const bool refuses = call == refused && std::this_thread::get_id() == callback;
      return refuses ? CUDA_ERROR_NOT_PERMITTED : CUDA_SUCCESS;
    });
    const auto resource = retire_something();
    substitute::sabotage({});
    linger();
    EXPECT_FALSE(resource.expired()) << refused;
    spinning.reset();
    EXPECT_TRUE(eventually([&] { return resource.expired(); }));
  }
}

TEST_F(Reaping, WorkInABrokenContextHoldsNothingUp) {
  const auto spinning = launch_slow(*first);
  substitute::sabotage([](std::string_view call, int) {
    return call == "cuEventQuery" ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
  });
  const auto resource = retire_something();
  EXPECT_TRUE(eventually([&] { return resource.expired(); }));
  substitute::sabotage({});
}

TEST_F(Reaping, GpuMemoryGoesWhileLaterWorkRuns) {
  SKIP_UNDER_HIP("every release waits for the GPU");
  const auto busy = launch_slow(*first);
  gpu.allocate(1000, MemoryKind::shareable, {});
  gpu.allocate(1000, MemoryKind::device, {});
  EXPECT_TRUE(
      eventually([] { return calls("cuMemRelease") == 1 && calls("cuMemFreeAsync") == 1; }));
}

TEST_F(Reaping, AReleaseThatStallsWaitsToBeAskedForAndForEveryGpuOfTheProcess) {
  gpu::Gpu& neighbour = cluster.gpu(1);
  const auto stream = neighbour.create_stream();
  const gpu::Kernel its_kernel = neighbour.load(this);
  {
    const auto unseen = substitute::spin(first->view().native());  // Such as a graph.
    drop_pinned();
    linger();
  }
  auto spinning = substitute::spin(stream->view().native());
  neighbour.launch(its_kernel, {1, 32}, &kernel, stream->view());
  gpu.synchronize();
  linger();
  EXPECT_EQ(calls("cuMemFreeHost"), 0);
  spinning.reset();
  EXPECT_TRUE(eventually([] { return calls("cuMemFreeHost") == 1; }));
}

TEST_F(Reaping, ALaunchWaitsForAStallInProgressButNotForEver) {
  std::atomic<bool> began = false;
  std::atomic<bool> may_end = false;
  gpu.process().reaper().dispose({gpu.context(), 0,
                                  [&] {
                                    began = true;
                                    EXPECT_TRUE(eventually([&] { return may_end.load(); }));
                                    return gpu::Outcome{nullptr, "", CUDA_SUCCESS};
                                  },
                                  /*stalls=*/true});
  const std::jthread asker([&] { gpu.synchronize(); });
  EXPECT_TRUE(eventually([&] { return began.load(); }));
  const auto before = std::chrono::steady_clock::now();
  gpu.launch(kernel, {1, 32}, &kernel, first->view());
  EXPECT_GE(std::chrono::steady_clock::now() - before, 50ms);
  may_end = true;
  gpu.synchronize();
}

TEST_F(Reaping, WhatAwaitsAReleaseThatStallsIsBounded) {
  for (int round = 0; round < 10'000; ++round) drop_pinned();
  EXPECT_LE(substitute::count_objects()["pinned allocation"], 4200);
}

TEST_F(Reaping, AnAllocationReclaimsWhatAwaitsRelease) {
  for (int round = 0; round < 5; ++round) gpu.allocate(40 << 20, MemoryKind::managed, {});
  EXPECT_EQ(calls("cuMemFree"), 4);
}

TEST_F(Reaping, LaunchesShareAnEventAndCapturedOnesNeedNone) {
  for (int launch = 0; launch < 100; ++launch) gpu.launch(kernel, {1, 32}, &kernel, first->view());
  EXPECT_EQ(calls("cuEventCreate"), 1);
  EXPECT_EQ(calls("cuEventRecord"), 100);

  substitute::capture(second->view(), [&] {
    gpu.launch(kernel, {1, 32}, &kernel, second->view());
    EXPECT_EQ(calls("cuEventRecord"), 100);
    EXPECT_TRUE(retire_something().expired());
  });
}

TEST_F(Reaping, ShortLivedStreamsLeaveFewEventsBehind) {
  for (int round = 0; round < 300; ++round) {
    gpu.launch(kernel, {1, 32}, &kernel, gpu.create_stream()->view());
  }
  EXPECT_LE(substitute::count_objects()["event"], 64);
}

TEST_F(Reaping, AForkedChildDropsWhatItInheritsWithoutTheDriver) {
  auto memory = gpu.allocate(1000, MemoryKind::shareable, {});
  const auto spinning = launch_slow(*first);
  const int queries = calls("cuEventQuery");
  const pid_t child = ::fork();
  if (child == 0) {
    const std::weak_ptr<void> watched = memory;
    gpu.retire(std::move(memory));
    ::_exit(watched.expired() && calls("cuEventQuery") == queries ? 0 : 1);
  }
  int status = -1;
  EXPECT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST_F(Reaping, SetUpGoesOnWhileAKernelSpins) {
  cluster.gpu(1).prepare();
  const auto spinning = launch_slow(*first);
  cluster.run([](Member& member) {
    member.expect_shared(member.make_mapper()->allocate(member.team, 1000, true), 1000);
    const auto stream = member.gpu.create_stream();
    const std::shared_ptr<void> page = member.gpu.pinned_page();
    stream->write_value({page.get(), 9, 4});
    stream->wait_value({page.get(), 9, 4}, Comparison::equal, 1s);
    stream->synchronize();
    EXPECT_EQ(*static_cast<int*>(page.get()), 9);
  });
}

}  // namespace
}  // namespace symmem::test
