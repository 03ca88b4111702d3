// An attempt to make a group leaves nothing behind that could spoil the next.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <future>
#include <string>
#include <thread>

#include "setup/support.hpp"
#include "unit/environment.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;

Group attempt_to_join(Timeout timeout = kPatient) {
  return Group::from_environment(Device::cpu(), {.timeout = timeout});
}

TEST(Retries, MeetRanksThatMissedTheFailedAttempts) {
  for (const int early : {0, 1}) {
    const std::string job = new_job();
    run_processes(2, [&](Rank& rank) {
      launch_as(job, rank.index(), 2);
      for (int attempt = 0; attempt < 2 && rank.index() == early; ++attempt) {
        EXPECT_TRUE(is_error(error_of([] { return attempt_to_join(20ms); }), ErrorCode::timeout));
      }
      rank.meet();
      Group group = attempt_to_join();
      EXPECT_EQ(group.name(), "world");
      expect_working(group);
    });
  }
}

TEST(Retries, MeetARankThatHasMadeFewerGroups) {
  const std::string job = new_job();
  run_processes(3, [&](Rank& rank) {
    // The third process replaces the second.
    launch_as(job, rank.index() == 0 ? 0 : 1, 2);
    if (rank.index() != 2) attempt_to_join().barrier();
    rank.meet();
    if (rank.index() == 1) return;
    Group group = attempt_to_join();
    expect_working(group);
  });
}

TEST(Retries, WorkAtOnceAfterACancellation) {
  constexpr int kRanks = 3;
  const std::string job = new_job();
  run_processes(kRanks, [&](Rank& rank) {
    const auto attempt = [&](const std::function<bool()>& cancelled) {
      return Group::from_job(Device::cpu(), rank.index(), kRanks, job, {kPatient}, cancelled);
    };
    for (int lap = 0; lap < 10; ++lap) {
      // Rank 1 gives up once it has attached, and calls again while rank 0 may still be listening.
      if (rank.index() == 1) {
        const auto attached = [] { return ResourceCounts::count().mappings > 0; };
        EXPECT_TRUE(is_error(error_of([&] { return attempt(attached); }), ErrorCode::aborted));
      } else if (rank.index() == 0) {
        EXPECT_TRUE(is_error(error_of([&] { return attempt({}); }), ErrorCode::aborted));
      }
      if (rank.index() != 1) {
        // Rank 2 stays out of the attempt that fails.
        const Group pair = Group::from_job(Device::cpu(), rank.index() / 2, 2, job + "-pair");
      }
      attempt({}).barrier();
      EXPECT_TRUE(eventually([] { return ResourceCounts::count().mappings == 0; }));
    }
  });
}

/// Rank 0 leaves `first` waiting on a thread, calls `abandon` and at once `retry`.
void retry_beside_a_waiting_call(Rank& rank, const std::function<Group()>& first,
                                 const std::function<void()>& abandon,
                                 const std::function<Group()>& retry) {
  std::future<Group> group;
  if (rank.index() == 0) {
    auto abandoned = std::async(std::launch::async, [&] { return error_of(first); });
    EXPECT_TRUE(eventually([] { return ResourceCounts::count().mappings == 1; }));
    group = std::async(std::launch::async, [&] {
      abandon();
      return retry();
    });
    EXPECT_TRUE(is_error(abandoned.get(), ErrorCode::aborted));
  }
  rank.meet();
  (group.valid() ? group.get() : retry()).barrier();
}

TEST(Retries, TakeThePlaceOfAnAttemptThatWasAbandoned) {
  const std::string job = new_job();
  run_processes(2, [&](Rank& rank) {
    launch_as(job, rank.index(), 2);
    const auto attempt = [] { return attempt_to_join(); };
    retry_beside_a_waiting_call(rank, attempt, [] {}, attempt);
  });
}

TEST(Retries, WaitForACancelledAttemptToEnd) {
  const std::string job = new_job();
  run_processes(2, [&](Rank& rank) {
    std::atomic<bool> cancelled = false;
    const auto is_cancelled = [&] {
      std::this_thread::sleep_for(100ms);  // So the retry begins before this call has ended.
      return cancelled.load();
    };
    const auto attempt = [&](const std::function<bool()>& stop) {
      return Group::from_job(Device::cpu(), rank.index(), 2, job, {kPatient}, stop);
    };
    retry_beside_a_waiting_call(
        rank, [&] { return attempt(is_cancelled); }, [&] { cancelled = true; },
        [&] { return attempt({}); });
  });
}

TEST(Retries, AreNotHeldUpByAChildThatWasForkedDuringAnAttempt) {
  const std::string job = new_job();
  run_processes(2, [&](Rank& rank) {
    const auto attempt = [&](const std::function<bool()>& cancelled) {
      return Group::from_job(Device::cpu(), rank.index(), 2, job, {kPatient}, cancelled);
    };
    pid_t child = 0;
    const auto fork_and_cancel = [&] {
      child = ::fork();
      if (child == 0) ::_exit(::raise(SIGSTOP));
      return ::waitpid(child, nullptr, WUNTRACED) == child;
    };
    if (rank.index() == 0) {
      EXPECT_TRUE(is_error(error_of([&] { return attempt(fork_and_cancel); }), ErrorCode::aborted));
    }
    rank.meet();
    EXPECT_FALSE(error_of([&] { attempt({}).barrier(); }));
    if (child > 0 && ::kill(child, SIGKILL) == 0) ::waitpid(child, nullptr, 0);
  });
}

TEST(Retries, OfAJobOfOneMakeANewGroup) {
  run_processes(1, [](Rank&) {
    Environment::set({"SYMMEM_LOG", "off"});
    const std::string job = new_job();
    Group first = Group::from_job(Device::cpu(), 0, 1, job, {1s});
    first.abort("done with it");
    Group second = Group::from_job(Device::cpu(), 0, 1, job, {1s});
    expect_working(second);
  });
}

}  // namespace
}  // namespace symmem::test
