// Groups in a process that forks, exits or is killed.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "base/progress.hpp"
#include "harness/background.hpp"
#include "setup/support.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif
constexpr const char* kNoThreadsAfterFork = "a sanitizer cannot start threads after such a fork";

/// Runs `body` in a forked child, and expects it to return true.
void expect_of_child(const std::function<bool()>& body) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(kPatient.count());
    ::_exit(body() ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

bool is_refusal(const std::optional<Error>& error) {
  return is_error(error, ErrorCode::invalid_argument, {"forked child"});
}

TEST(Fork, EveryCallOfTheChildIsRefusedAndTheParentGoesOn) {
  run_processes(2, [](Rank& rank) {
    Group group = rank.make_group({.timeout = 3s});
    const Buffer buffer = group.allocate(sizeof(int));
    const Memory memory = Device::cpu().allocate(4096, MemoryKind::shareable);
    std::array<int, 2> numbers{1000, 1000};
    const std::span one = std::span(numbers).first(1);
    const std::vector<std::function<void()>> calls{
        [&] { group.all_reduce(one, one); },
        [&] { group.all_reduce(one, std::span(numbers)); },  // A mistake would fail the group.
        [&] { group.barrier({.channel = 0}); },
        [&] { group.put_signal(1); },
        [&] { group.send(one, 1); },
        [&] { group.put(one, buffer.local<int>(), 1); },
        [&] { group.get(buffer.local<int>(), one, 1); },
        [&] { (void)group.allocate(64); },
        [&] { (void)group.rendezvous(memory.data(), 64); },
        [&] { (void)group.split(0, 0); },
        [&] { (void)group.shrink(); },
        [&] { (void)group.has_left(1); },
        [&] { group.synchronize(); },
        [&] { group.on_fault([](const Error&) {}); },
        [&] { group.abort(); }};
    for (std::size_t index = 0; index < calls.size() && rank.index() == 0; ++index) {
      SCOPED_TRACE(index);
      expect_of_child([&] { return is_refusal(error_of(calls[index])); });
    }
    expect_of_child([&] { return is_refusal(group.status()); });
    rank.meet();
    EXPECT_EQ(buffer.local<int>().host()[0], 0);
    expect_working(group);
  });
}

// Such a destructor might free an MPI communicator, or a Python object.
TEST(Fork, TheChildDestroysNothingOfItsParentsGroupAndDrivesNoNetwork) {
  run_processes(1, [](Rank& rank) {
    const auto token = std::make_shared<int>();
    std::optional<Group> group = rank.make_group();
    group->on_fault([token](const Error&) {});
    expect_of_child([&] {
      group.reset();
      return token.use_count() == 2;
    });

    int steps = 0;
    const auto step = std::make_shared<const progress::Hook>([&] { ++steps; });
    progress::register_hook(step);
    expect_of_child([&] {
      drive_networks();
      return steps == 0;
    });
  });
}

// The parent's other thread holds symmem's locks at some of the forks.
TEST(Fork, TheChildMakesGroupsOfItsOwn) {
  if (kSanitized) GTEST_SKIP() << kNoThreadsAfterFork;
  run_processes(1, [](Rank& rank) {
    Group inherited = rank.make_group();
    std::optional<Buffer> buffer = inherited.allocate(64 * 1024);
    std::atomic<bool> done = false;
    Background busy([&, data = buffer->local<float>()] {
      while (!done) inherited.get(data, data, 0);
    });
    for (int fork = 0; fork < 20; ++fork) {
      expect_of_child([&] {
        buffer.reset();
        std::vector<Group> own = Group::for_threads(std::vector(2, Device::cpu()));
        std::atomic<bool> called = false;
        own[0].on_fault([&](const Error&) { called = true; });
        own.pop_back();
        return blames(error_of([&] { own[0].barrier(); }), ErrorCode::peer_lost, 1) &&
               eventually([&] { return called.load(); });
      });
    }
    done = true;
    busy.join();
  });
}

/// As under qemu-user: no later thread of this process has a robust list.
bool forbid_robust_futexes() {
  std::array<sock_filter, 4> steps{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_set_robust_list, 0, 1),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog filter{steps.size(), steps.data()};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

TEST(Death, IsSeenWithoutRobustFutexesAndDespiteAChild) {
  for (const int victim : {0, 2}) {
    run_processes(3, [&](Rank& rank) {
      // An emulator refuses the filter, but needs none.
      if (!forbid_robust_futexes() && ::syscall(SYS_set_robust_list, nullptr, 0) != 0 &&
          errno != ENOSYS) {
        GTEST_SKIP() << "this kernel has no seccomp filters";
      }
      Group group = quiet_group(rank, {.timeout = 5s});
      const pid_t forked = rank.index() == victim ? ::fork() : -1;
      if (forked == 0) ::_exit(static_cast<int>(::sleep(kPatient.count())));
      const pid_t child = rank.gather(forked)[victim];
      EXPECT_FALSE(group.has_left(victim));
      rank.meet();
      if (rank.index() == victim) die(rank);

      EXPECT_TRUE(blames(error_of([&] { group.barrier(); }), ErrorCode::peer_lost, victim));
      Group survivors = group.shrink();
      expect_working(survivors);
      if (rank.index() == 1) ::kill(child, SIGKILL);
    });
  }
}

/// Two threads that wait and one that calls on and on, until the process ends.
struct Calls {
  void start() {
    std::thread([this] { waiting.barrier(); }).detach();
    std::thread([this] { waiting.wait_signal(1); }).detach();
    std::thread([this, data = buffer.local<float>()] {
      for (int call = 0; call < 1'000'000'000; ++call) alone.all_reduce(data, data);
    }).detach();
    std::this_thread::sleep_for(50ms);
  }

  Group alone = Group::for_threads(std::vector(1, Device::cpu()))[0];
  Buffer buffer = alone.allocate(64);
  std::vector<Group> pair = Group::for_threads(std::vector(2, Device::cpu()));
  Group waiting = pair[0];
};

// `exit` destroys the statics first, and a slow handler then lets the other threads run on.
// NOLINTBEGIN(concurrency-mt-unsafe): that is the test.
TEST(Exit, IsCleanWhileOtherThreadsAreInCalls) {
  if (kSanitized) GTEST_SKIP() << kNoThreadsAfterFork;
  const auto linger = [] { std::this_thread::sleep_for(200ms); };
  expect_of_child([&]() -> bool {
    (void)std::atexit(linger);
    static Calls younger_than_its_groups;
    younger_than_its_groups.start();
    std::exit(0);
  });
  expect_of_child([&] {
    (void)std::atexit(linger);
    static std::optional<Calls> older_than_its_groups;
    older_than_its_groups.emplace().start();
    std::thread([] { std::exit(0); }).join();
    return false;
  });
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace symmem::test
