// Driver calls that fail.

#include <algorithm>

#include "driver/cluster.hpp"

namespace symmem::test {
namespace {

constexpr std::size_t kFewBytes = 1000;

// Only the victim's own thread has calls fail. Releases do not, since a failed one can only leak.
thread_local bool is_victim = false;

/// A rank's whole life, as the runtime would drive it.
void live(Member& member) {
  const auto mapper = member.make_mapper();
  std::vector<std::shared_ptr<backend::Allocation>> memories;
  member.team.agree("allocate", [&] {
    for (const MemoryKind kind : {MemoryKind::shareable, MemoryKind::device}) {
      memories.push_back(member.gpu.allocate(kFewBytes, kind, {}));
    }
  });
  const auto expect_alike = [&](const backend::Window& window) {
    const auto have =
        member.team.gather_values("compare", [&] { return window.multicast ? 1 : 0; });
    EXPECT_EQ(std::ranges::min(have), std::ranges::max(have));
    member.expect_shared(window, kFewBytes);
  };
  expect_alike(mapper->allocate(member.team, kFewBytes, true));
  for (const auto& memory : memories) {
    expect_alike(mapper->map(member.team, memory->data, kFewBytes, true));
  }
}

/// Fails the victim's nth call. Returns whether it made that many.
bool fail_nth_call(const Topology& topology, const substitute::Hardware& hardware, int victim,
                   int nth) {
  Cluster cluster(topology, hardware);
  std::string failed;
  substitute::sabotage([&, seen = 0](std::string_view call, int) mutable {
    if (!is_victim || call == "cuMemRelease" || ++seen != nth) return CUDA_SUCCESS;
    failed = call;
    return CUDA_ERROR_UNKNOWN;
  });
  std::vector<std::optional<Error>> errors(topology.ranks.size());
  cluster.run([&](Member& member) {
    is_victim = member.rank == victim;
    errors[member.rank] = error_of([&] { live(member); });
  });

  SCOPED_TRACE(testing::Message() << "call " << nth << ", " << failed << ", of rank " << victim);
  for (int rank = 0; rank < std::ssize(errors); ++rank) {
    if (errors[victim]) {
      EXPECT_TRUE(is_error(errors[rank], rank == victim ? ErrorCode::system : ErrorCode::aborted,
                           {substitute::failure_of(failed)}));
    } else {
      EXPECT_FALSE(errors[rank].has_value());  // All went on without something optional.
    }
  }
  EXPECT_EQ(cluster.resources(), substitute::ObjectCounts());
  return !failed.empty();
}

void fail_every_call_in_turn(const Topology& topology, const substitute::Hardware& hardware) {
  for (const int victim : {0, 1}) {  // Rank 0 has more to do.
    int nth = 1;
    while (fail_nth_call(topology, hardware, victim, nth) && !testing::Test::HasFailure()) ++nth;
    EXPECT_GT(nth, 50);
  }
}

/// Everything that has a destructor.
std::vector<std::shared_ptr<void>> make_one_of_each(Member& member) {
  gpu::Gpu& gpu = member.gpu;
  const std::shared_ptr<backend::Mapper> mapper = member.make_mapper();
  const auto stream = gpu.create_stream();
  const auto memory = gpu.allocate(kFewBytes, MemoryKind::device, {});
  const auto host = std::make_shared<int>();
  stream->write_value({memory->data, 1, 4});
  stream->wait_value({memory->data, 1, 4}, Comparison::equal, std::chrono::seconds(1));
  stream->synchronize();
  return {gpu.register_host(host.get(), sizeof(int)),
          host,
          mapper->allocate(member.team, kFewBytes, true).owner,
          mapper->map(member.team, memory->data, kFewBytes, false).owner,
          gpu.allocate(kFewBytes, MemoryKind::device, {.stream = stream->view()}),
          gpu.allocate(kFewBytes, MemoryKind::pinned_host, {}),
          gpu.create_event({}),
          mapper,
          stream,
          memory};
}

}  // namespace

TEST(NthCallFails, WithDescriptorsAndMulticast) {
  fail_every_call_in_turn(process_per_gpu(2), {.multicast = true});
}

TEST(NthCallFails, WithFabricHandlesAndThreads) {
  fail_every_call_in_turn(threads_on_gpus({0, 1}), {.multicast = true, .fabric_permitted = true});
}

TEST(NthCallFails, WithLegacyIpc) {
  fail_every_call_in_turn(process_per_gpu(2), {.virtual_memory = false});
}

TEST(Failures, OneRankOutOfMemoryFailsAllAndTheGroupGoesOn) {
  Cluster(process_per_gpu(2), {.memory_bytes = 8 << 20}).run([](Member& member) {
    const auto mapper = member.make_mapper();
    auto hog = member.gpu.allocate(member.rank == 1 ? 6 << 20 : 1, MemoryKind::device, {});
    const auto allocate = [&] { return mapper->allocate(member.team, 4 << 20, false); };
    EXPECT_TRUE(is_error(error_of(allocate),
                         member.rank == 1 ? ErrorCode::out_of_memory : ErrorCode::aborted,
                         {substitute::failure_of("cuMemCreate", "CUDA_ERROR_OUT_OF_MEMORY")}));
    hog.reset();
    member.expect_shared(allocate(), kFewBytes);
  });
}

TEST(Failures, TeardownSurvivesEveryCallFailing) {
  for (const CUresult result : {CUDA_ERROR_UNKNOWN, CUDA_ERROR_DEINITIALIZED}) {
    Cluster cluster(process_per_gpu(2), {.multicast = true});
    cluster.allow_leaks();
    cluster.run([&](Member& member) {
      std::vector<std::weak_ptr<void>> dropped;
      const auto error = error_of([&] {
        const auto things = make_one_of_each(member);
        dropped.assign(things.begin(), things.end());
        member.meet();
        substitute::sabotage([result](std::string_view, int) { return result; });
        member.meet();
        throw Error(ErrorCode::timeout, "the first error");
      });
      EXPECT_TRUE(is_error(error, ErrorCode::timeout, {"the first error"}));
      member.flush();
      EXPECT_TRUE(std::ranges::all_of(dropped, &std::weak_ptr<void>::expired));
    });
  }
}

TEST(Failures, AFailedReleaseIsLoggedOnceAndTheRestGoOn) {
  Cluster cluster(process_per_gpu(1));
  cluster.allow_leaks();
  constexpr std::string_view kFree = substitute::kHip ? "cuMemFree" : "cuMemFreeAsync";
  substitute::sabotage([=](std::string_view call, int) {
    return call == kFree ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
  });
  testing::internal::CaptureStderr();
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::device, MemoryKind::shareable}) {
    cluster.gpu().allocate(kFewBytes, kind, {});
  }
  EXPECT_EQ(cluster.resources(), (substitute::ObjectCounts{{"device allocation", 2}}));
  const std::string logged = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(logged, '\n'), 1);
  EXPECT_NE(logged.find(substitute::failure_of(kFree)), std::string::npos) << logged;
}

TEST(FailuresDeathTest, AProcessExitsCleanlyWithWorkQueuedAndTheDriverGone) {
  const auto exit_midway = [] {
    substitute::reset({}, {{.gpus = {0}}});
    gpu::Gpu& gpu = gpu::Process::current(substitute::lookup).gpu(0);
    static const auto stream = gpu.create_stream();
    static const auto memory = gpu.allocate(kFewBytes, MemoryKind::shareable, {});
    const auto spinning = substitute::spin(stream->view().native());
    stream->write_value({memory->data, 1, 4});
    gpu.retire(gpu.allocate(kFewBytes, MemoryKind::device, {}));
    substitute::sabotage([](std::string_view, int) { return CUDA_ERROR_DEINITIALIZED; });
    std::exit(7);
  };
  EXPECT_EXIT(exit_midway(), testing::ExitedWithCode(7), "^$");
}

}  // namespace symmem::test
