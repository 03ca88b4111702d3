#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <thread>

#include <symmem/arithmetic.hpp>
#include "harness/errors.hpp"
#include "os/doorbell.hpp"
#include "os/file_locks.hpp"
#include "os/lifeline.hpp"
#include "os/machine.hpp"
#include "os/mapping.hpp"
#include "os/memory_file.hpp"
#include "os/running_clock.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;

TEST(MemoryFile, IsReservedAndSealed) {
  constexpr std::size_t kBytes = 20 * kMiB + 1;
  const os::Descriptor file = os::create_memory_file(kBytes);
  struct stat status = {};
  ASSERT_EQ(::fstat(file.get(), &status), 0);
  EXPECT_EQ(static_cast<std::size_t>(status.st_size), kBytes);
  EXPECT_GE(static_cast<std::size_t>(status.st_blocks) * 512, kBytes);
  EXPECT_NE(::ftruncate(file.get(), 0), 0);

  const os::Mapping mapping(file, kBytes);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(mapping.data()) % (2 * kMiB), 0U);
  EXPECT_EQ(mapping.data()[kBytes - 1], std::byte{0});
}

TEST(MemoryFile, LargerThanTheMachineIsAnError) {
  EXPECT_TRUE(is_error(error_of([] { return os::create_memory_file(2 * os::total_memory()); }),
                       ErrorCode::out_of_memory, {"can spare"}));
}

// A single lost wake-up would cost longer than the whole test may take.
TEST(Doorbell, LosesNoWakeUp) {
  constexpr int kTurns = 10'000;
  os::Doorbell doorbell;
  std::atomic<int> turn = 0;
  const auto play = [&](int first) {
    for (int mine = first; mine < kTurns; mine += 2) {
      for (std::uint32_t armed = doorbell.arm(); turn != mine; armed = doorbell.arm()) {
        doorbell.sleep(armed, 60s);
      }
      ++turn;
      doorbell.ring();
    }
  };
  const auto start = std::chrono::steady_clock::now();
  std::thread other(play, 1);
  play(0);
  other.join();
  EXPECT_LT(std::chrono::steady_clock::now() - start, 60s);
}

TEST(RunningClock, KeepsTimeWhileItIsReadAndSkipsAGap) {
  using Clock = os::RunningClock;
  const auto real_start = std::chrono::steady_clock::now();
  const Clock::time_point start = Clock::now();
  for (int nap = 0; nap < 30; ++nap) {
    const Clock::time_point before = Clock::now();
    std::this_thread::sleep_for(5ms);
    EXPECT_GE(Clock::now() - before, 5ms);
  }
  const Clock::time_point before_gap = Clock::now();
  EXPECT_LE(before_gap - start, std::chrono::steady_clock::now() - real_start);
  std::this_thread::sleep_for(3 * Clock::kLongestStep);
  EXPECT_EQ(Clock::now() - before_gap, Clock::kLongestStep);
}

TEST(FileLocks, OutlastOtherDescriptorsAndEndWithTheirOwner) {
  const os::Descriptor file = os::create_memory_file(1);
  const os::FileLocks observer(file);
  {
    const os::FileLocks holder(file);
    ASSERT_TRUE(holder.lock(3));
    ::close(::dup(file.get()));
    EXPECT_FALSE(holder.is_free(3) || observer.is_free(3) || observer.lock(3));
    EXPECT_TRUE(observer.is_free(2) && observer.is_free(4));
  }
  EXPECT_TRUE(observer.is_free(3));
  EXPECT_FALSE(os::FileLocks().lock(0) || os::FileLocks().is_free(0));
}

bool has_robust_mutexes() {
  void* head = nullptr;
  std::size_t bytes = 0;
  return ::syscall(SYS_get_robust_list, 0, &head, &bytes) == 0;
}

class Lifeline : public testing::Test {
 protected:
  bool cut() { return lifeline.cut(locks, 0); }

  os::Descriptor file = os::create_memory_file(sizeof(os::Lifeline));
  os::Mapping mapping{file, sizeof(os::Lifeline)};
  os::FileLocks locks{file};
  os::Lifeline& lifeline = *reinterpret_cast<os::Lifeline*>(mapping.data());
};

TEST_F(Lifeline, IsCutByLettingGoAndNotByAForkedChild) {
  EXPECT_FALSE(lifeline.taken() || cut());
  lifeline.take(locks, 0);
  const pid_t child = ::fork();
  if (child == 0) ::_exit(0);
  ASSERT_EQ(::waitpid(child, nullptr, 0), child);
  EXPECT_TRUE(lifeline.taken());
  EXPECT_FALSE(cut());
  lifeline.let_go();
  EXPECT_TRUE(cut());
}

TEST_F(Lifeline, IsCutByDeathAndNotByAStop) {
  const pid_t child = ::fork();
  if (child == 0) {
    const os::FileLocks own(file);
    lifeline.take(own, 0);
    ::raise(SIGSTOP);
    ::_exit(1);
  }
  ASSERT_EQ(::waitpid(child, nullptr, WUNTRACED), child);
  EXPECT_TRUE(lifeline.taken());
  EXPECT_FALSE(cut());
  ::kill(child, SIGKILL);
  ASSERT_EQ(::waitpid(child, nullptr, 0), child);
  // An emulator has no robust mutexes. Death then shows at the next probe of the file lock.
  if (!has_robust_mutexes()) std::this_thread::sleep_for(200ms);
  EXPECT_TRUE(cut());
  EXPECT_TRUE(cut());
}

}  // namespace
}  // namespace symmem::test
