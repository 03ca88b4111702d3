// Descriptors, mappings and threads: their limits, and that none is left behind.
#include <fcntl.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "os/descriptor.hpp"
#include "setup/support.hpp"

namespace symmem::test {
namespace {

constexpr int kDescriptorLimit = 1024;

void limit_descriptors() {
  const rlimit limit{kDescriptorLimit, kDescriptorLimit};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
}

/// Root is exempt from the limit on descriptors in flight.
void drop_capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, 2> none = {};
  ASSERT_EQ(::syscall(SYS_capset, &header, none.data()), 0);
}

/// Takes all the descriptors that the process may have, but for `spare`.
std::vector<os::Descriptor> hoard_descriptors(std::size_t spare) {
  std::vector<os::Descriptor> hoard;
  while (os::Descriptor copy{::dup(STDERR_FILENO)}) hoard.push_back(std::move(copy));
  hoard.resize(hoard.size() - spare);
  return hoard;
}

int count_inheritable_descriptors() {
  int count = 0;
  for (int number = 0; number < kDescriptorLimit; ++number) {
    count += ::fcntl(number, F_GETFD) == 0 ? 1 : 0;
  }
  return count;
}

TEST(Resources, StayFlatOverAThousandRounds) {
  for (const As as : {As::processes, As::threads}) {
    run_ranks({.ranks = 2, .as = as}, [](Rank& rank) {
      const auto quiet_count = [&] {
        std::optional<ResourceCounts> counts;
        for (int turn = 0; turn < rank.size(); ++turn) {
          rank.meet();
          if (turn == rank.index()) counts = ResourceCounts::count();
        }
        rank.meet();
        return *counts;
      };
      const ResourceCounts before = quiet_count();
      for (int round = 0; round < 1000; ++round) {
        Group group = rank.make_group();
        const Memory memory = Device::cpu().allocate(4096, MemoryKind::shareable);
        const Buffer buffer = group.rendezvous(memory.data(), memory.size());
        if (round % 10 == 0) group = group.split(0, -rank.index());
        expect_working(group);
      }
      rank.meet();
      EXPECT_TRUE(before.restored());
    });
  }
}

TEST(Resources, TheLargestGroupFitsTheUsualDescriptorLimit) {
  run_ranks({.ranks = kMaxHostRanks, .as = As::processes, .timeout = 6 * kPatient}, [](Rank& rank) {
    limit_descriptors();
    drop_capabilities();
    Group group = rank.make_group();
    expect_working(group);
  });
}

TEST(Resources, RunningOutOfDescriptorsIsNamedOnAllRanks) {
  for (const int victim : {0, 2}) {
    run_processes(4, [&](Rank& rank) {
      Group& group = rank.group();
      const ResourceCounts before = ResourceCounts::count();
      limit_descriptors();
      rank.meet();
      {
        // Enough for the rank's own memory, but not for all its peers'.
        const auto hoard =
            rank.index() == victim ? hoard_descriptors(3) : std::vector<os::Descriptor>();
        EXPECT_TRUE(is_error(error_of([&] { return group.allocate(4096); }),
                             rank.index() == victim ? ErrorCode::system : ErrorCode::aborted,
                             {"receive descriptors", "ulimit -n"}));
      }
      expect_working(group);
      EXPECT_TRUE(before.restored());
    });
  }
}

TEST(Resources, RunningOutOfThreadsIsAnError) {
  run_processes(1, [](Rank&) {
    const ResourceCounts before = ResourceCounts::count();
    pthread_attr_t attributes;
    ASSERT_EQ(::pthread_attr_init(&attributes), 0);
    ASSERT_EQ(::pthread_attr_setstacksize(&attributes, std::size_t{1} << 60), 0);
    ASSERT_EQ(::pthread_setattr_default_np(&attributes), 0);
    for (const int ranks : {1, 3}) {
      EXPECT_TRUE(
          is_error(error_of([&] { return Group::for_threads(std::vector(ranks, Device::cpu())); }),
                   ErrorCode::system, {"cannot start a thread"}));
    }
    EXPECT_TRUE(before.restored());
  });
}

TEST(Resources, AFileSizeLimitIsAnErrorAndNoSignal) {
  run_processes(1, [](Rank&) {
    const rlimit limit{1 << 30, 1 << 30};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
    const auto error =
        error_of([] { return Device::cpu().allocate((1 << 30) + 1, MemoryKind::shareable); });
    EXPECT_TRUE(is_error(error, ErrorCode::out_of_memory, {"ulimit -f"}));
  });
}

TEST(Resources, NothingSurvivesAnExec) {
  run_processes(3, [](Rank& rank) {
    const int before = count_inheritable_descriptors();
    const ResourceCounts counts = ResourceCounts::count();
    const Buffer buffer = rank.group().allocate(4096);
    const Memory memory = Device::cpu().allocate(4096, MemoryKind::shareable);
    EXPECT_GT(ResourceCounts::count().descriptors, counts.descriptors);
    EXPECT_EQ(count_inheritable_descriptors(), before);
  });
}

TEST(Resources, AForkedChildThatDropsTheGroupLeavesItsParentIn) {
  run_processes(2, [](Rank& rank) {
    std::optional<Group> group = rank.make_group();
    std::optional<Buffer> buffer = group->allocate(64);
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(kPatient.count());
      buffer.reset();
      group.reset();
      ::_exit(0);
    }
    int status = -1;
    ASSERT_EQ(::waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    expect_working(*group);
  });
}

// The harness fails the test unless every process exits with status 0.
TEST(Resources, AProcessExitsCleanlyWithGroupsAlive) {
  run_processes(2, [](Rank& rank) {
    static Group destroyed_at_exit = rank.make_group();
    static const Buffer buffer = destroyed_at_exit.allocate(64);
    static auto* const never_destroyed = new Group(rank.make_group());
    never_destroyed->on_fault([](const Error&) { std::abort(); });
    expect_working(*never_destroyed);
  });
}

struct Mapped {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
};

/// The mappings of symmem's memory files that the kernel would write to a core file.
std::vector<Mapped> dumped_mappings() {
  std::vector<Mapped> dumped;
  std::ifstream file("/proc/self/smaps");
  std::optional<Mapped> current;
  for (std::string line; std::getline(file, line);) {
    if (line.find("memfd:symmem") != std::string::npos) {
      char dash = 0;
      current.emplace();
      std::istringstream(line) >> std::hex >> current->start >> dash >> current->end;
    } else if (current && line.starts_with("VmFlags:")) {
      if (line.find(" dd") == std::string::npos) dumped.push_back(*current);
      current.reset();
    }
  }
  return dumped;
}

bool is_dumped(const void* data) {
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  return std::ranges::any_of(dumped_mappings(), [&](const Mapped& mapped) {
    return mapped.start <= address && address < mapped.end;
  });
}

TEST(Resources, ACoreDumpHoldsOnlyThisRanksMemory) {
  run_processes(3, [](Rank& rank) {
    Group& group = rank.group();
    EXPECT_EQ(dumped_mappings().size(), 1U) << "only this rank's workspace";

    const Memory memory = Device::cpu().allocate(4096, MemoryKind::shareable);
    const std::array buffers{group.allocate(4096), group.rendezvous(memory.data(), memory.size())};
    for (const Buffer& buffer : buffers) {
      for (int peer = 0; peer < group.size(); ++peer) {
        EXPECT_EQ(is_dumped(buffer.peer<int>(peer).host().data()), peer == group.rank()) << peer;
      }
    }
  });
}

TEST(Resources, ACoreDumpHoldsEveryRankThatIsAThreadOfTheProcess) {
  run_ranks({.ranks = 3, .as = As::threads}, [](Rank& rank) {
    const Buffer buffer = rank.group().allocate(4096);
    for (int peer = 0; peer < 3; ++peer) {
      EXPECT_TRUE(is_dumped(buffer.peer<int>(peer).host().data())) << peer;
    }
  });
}

}  // namespace
}  // namespace symmem::test
