// Suspend and resume on the substitute driver, whose kernels do nothing.
#include <algorithm>
#include <atomic>
#include <cstring>

#include <symmem/device/detail/workspace.hpp>

#include "backend/scratch.hpp"
#include "driver/cluster.hpp"
#include "os/machine.hpp"
#include "runtime/group.hpp"

namespace symmem::test {
namespace {

constexpr std::size_t kLargeGranule = 2 * kMiB;
constexpr std::size_t kScratchBytes = 3 * kMiB;
constexpr Range kTransient{kKiB, kMiB};

substitute::Hardware large_granules(substitute::Hardware hardware) {
  hardware.granularity = hardware.multicast_granularity = kLargeGranule;
  return hardware;
}

std::byte mark_of(int rank) { return static_cast<std::byte>(0x40 + rank); }

/// A rank of a real group, with scratch as a router has.
struct Sleeper {
  explicit Sleeper(Member& joined) : member(joined), group(form(joined)) {
    scratch = group->allocate_scratch(kScratchBytes, kTransient, /*suspendable=*/true);
    std::fill_n(scratch->copies()[member.rank], kScratchBytes, mark_of(member.rank));
    signals(member.rank) = 7 + member.rank;
    member.meet();
  }

  static std::shared_ptr<runtime::Group> form(Member& member) {
    const os::Token token = member.team.gather_values("token", os::random_token).front();
    auto config = runtime::GroupConfig::resolve(member.gpu, {.calls = Calls::collectives}, "group");
    config.settings.log = LogLevel::off;
    config.settings.self_test = false;
    config.settings.same_bits = false;  // So that the workspace has multicast where it can.
    return runtime::Group::form(config, member.rank, member.size,
                                {bootstrap::Reach::process, bootstrap::address_from(token)});
  }

  [[nodiscard]] std::uint64_t& signals(int rank) const {
    return group->engine().handle().internal.peers[rank]->signals[3][0];
  }

  /// Collective. Through the addresses of set-up, every rank's memory holds what it did.
  void expect_restored() const {
    for (int rank = 0; rank < member.size; ++rank) {
      const std::byte* copy = scratch->copies()[rank];
      const std::size_t after = kTransient.offset + kTransient.bytes;
      EXPECT_TRUE(is_all(copy, kTransient.offset, mark_of(rank)));
      EXPECT_TRUE(is_all(copy + kTransient.offset, 4 * kKiB, std::byte{0}));
      EXPECT_TRUE(is_all(copy + after, 4 * kKiB, mark_of(rank)));
      EXPECT_EQ(copy[kScratchBytes - 1], mark_of(rank));
      EXPECT_EQ(signals(rank), 7 + rank);
    }
    member.meet();
  }

  Member& member;
  std::shared_ptr<runtime::Group> group;
  std::shared_ptr<runtime::Buffer> scratch;
};

void cycle_twice(const Topology& topology, const substitute::Hardware& hardware) {
  Cluster(topology, large_granules(hardware)).run([&](Member& member) {
    const Sleeper rank(member);
    EXPECT_EQ(rank.group->engine().target().multicast, hardware.multicast);
    for (int cycle = 0; cycle < 2; ++cycle) {
      rank.group->suspend();
      member.meet();
      const int created = substitute::calls("cuMulticastCreate");
      member.meet();
      rank.group->resume();
      EXPECT_EQ(substitute::calls("cuMulticastCreate") - created, hardware.multicast ? 1 : 0);
      rank.expect_restored();
    }
    rank.group->suspend();  // The cluster checks that dropping it so leaks nothing.
  });
}

TEST(Suspension, RestoresDescriptorsAndMulticast) {
  cycle_twice(process_per_gpu(3), {.multicast = true});
}

TEST(Suspension, RestoresFabricHandles) {
  cycle_twice(isolated_gpus(2), {.multicast = true, .fabric_permitted = true});
}

TEST(Suspension, RestoresThreadsOfOneGpu) { cycle_twice(threads_on_gpus({0, 0}), {}); }

TEST(Suspension, IsRefusedUnderLegacyIpc) {
  Cluster(process_per_gpu(2), {.virtual_memory = false}).run([](Member& member) {
    const Sleeper rank(member);
    EXPECT_TRUE(
        is_error(error_of([&] { rank.group->suspend(); }), ErrorCode::unsupported, {"legacy IPC"}));
    const MemoryUsage usage = rank.group->memory_usage();
    EXPECT_FALSE(usage.suspended);
    EXPECT_EQ(usage.suspendable, 0);
    EXPECT_GT(usage.persistent, kStagingBytes);
  });
}

TEST(Suspension, FreesTheMemoryAndAResumeWithoutItCanBeRepeated) {
  constexpr std::size_t kAll = 32 * kMiB;
  Cluster(process_per_gpu(2), large_granules({.memory_bytes = kAll})).run([](Member& member) {
    const Sleeper rank(member);
    const auto take = [&] {
      return member.gpu.allocate(kAll - 2 * kLargeGranule, MemoryKind::shareable, {});
    };
    EXPECT_TRUE(is_error(error_of(take), ErrorCode::out_of_memory));
    rank.group->suspend();
    auto hog = take();  // All but the tripwire.
    if (member.rank == 0) hog.reset();

    EXPECT_TRUE(is_error(error_of([&] { rank.group->resume(); }),
                         member.rank == 1 ? ErrorCode::out_of_memory : ErrorCode::aborted,
                         {"cuMemCreate"}));
    EXPECT_TRUE(rank.group->is_suspended());
    hog.reset();
    member.meet();
    take();  // The failed resume has kept nothing.
    rank.group->resume();
    rank.expect_restored();
  });
}

TEST(Suspension, TheAddressesLeadToAFailedStateMeanwhile) {
  Cluster(process_per_gpu(2), large_granules({})).run([](Member& member) {
    const Sleeper rank(member);
    rank.group->suspend();
    const GroupHandle handle = rank.group->engine().handle();
    for (int peer = 0; peer < member.size; ++peer) {
      reinterpret_cast<detail::Workspace*>(handle.internal.peers[peer])->staging[0] = {};
    }
    std::memset(rank.scratch->copies()[member.rank], 0, kScratchBytes);
    EXPECT_NE(handle.internal.flags->aborts[0].aborted_rank, 0);
    EXPECT_NE(handle.internal.state->failed, 0);
    member.meet();

    if (member.rank == 0) std::atomic_ref(handle.internal.status->host.holding) = 1;
    EXPECT_TRUE(is_error(error_of([&] { rank.group->resume(); }),
                         member.rank == 0 ? ErrorCode::invalid_argument : ErrorCode::aborted,
                         {"ran while the group was suspended"}));
  });
}

thread_local bool suspension_is_sabotaged = false;

/// Fails each of the victim's calls in `attempt` in turn, until it makes no more. Every failure
/// must reach all ranks, and leave them as they were. Returns the number of failures.
int fail_each_call(const Sleeper& rank, int victim, void (runtime::Group::*attempt)(),
                   void (runtime::Group::*undo)()) {
  const bool was_suspended = rank.group->is_suspended();
  Member& member = rank.member;
  for (int nth = 1, failures = 0;; ++nth) {
    static std::atomic<int> countdown;
    member.meet();
    if (member.rank == victim) {
      countdown = nth;
      substitute::sabotage([](std::string_view call, int) {
        const bool is_step = !call.starts_with("cuCtx") && !call.starts_with("cuThread") &&
                             !call.starts_with("cuGet") && call != "cuDeviceGetAttribute" &&
                             !call.ends_with("Destroy");  // One that fails can only leak.
        return suspension_is_sabotaged && is_step && --countdown == 0 ? CUDA_ERROR_UNKNOWN
                                                                      : CUDA_SUCCESS;
      });
    }
    suspension_is_sabotaged = member.rank == victim;
    const std::optional<Error> error = error_of([&] { std::invoke(attempt, *rank.group); });
    suspension_is_sabotaged = false;

    const auto failed = member.team.gather_values("compare", [&] { return error ? 1 : 0; });
    EXPECT_EQ(std::ranges::min(failed), std::ranges::max(failed)) << "at call " << nth;
    EXPECT_EQ(rank.group->is_suspended(), was_suspended == error.has_value()) << "at call " << nth;
    if (countdown > 0) return failures;
    if (error) {
      ++failures;
    } else {
      std::invoke(undo, *rank.group);  // It has done without something optional.
    }
  }
}

TEST(Suspension, IsAllOrNothingWhicheverCallFails) {
  using runtime::Group;
  for (const int victim : {0, 1}) {  // Rank 0 has more to do.
    const substitute::Hardware hardware{.multicast = true, .fabric_permitted = victim == 1};
    Cluster(process_per_gpu(2), large_granules(hardware)).run([&](Member& member) {
      const Sleeper rank(member);
      if (victim == 0) {
        EXPECT_GT(fail_each_call(rank, victim, &Group::suspend, &Group::resume), 5);
      } else {
        rank.group->suspend();
      }
      EXPECT_GT(fail_each_call(rank, victim, &Group::resume, &Group::suspend), 25);
      rank.expect_restored();
    });
  }
}

}  // namespace
}  // namespace symmem::test
