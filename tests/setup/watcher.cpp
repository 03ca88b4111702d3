// What happens in the background: callbacks, polls and the log.
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "bootstrap/watcher.hpp"
#include "setup/support.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;

TEST(OnFault, EachCallbackRunsOnceOnAnotherThread) {
  run_both_ways(2, [](Rank& rank) {
    std::atomic<int> calls = 0;
    Group group = quiet_group(rank);
    const auto count = [&, caller = std::this_thread::get_id()](const Error& error) {
      EXPECT_NE(std::this_thread::get_id(), caller);
      EXPECT_TRUE(is_error(error, ErrorCode::aborted, {"the reason"}));
      ++calls;
    };
    group.on_fault([](const Error&) { throw std::runtime_error("does not stop the next"); });
    group.on_fault(count);
    if (rank.index() == 0) group.abort("the reason");
    EXPECT_TRUE(eventually([&] { return calls == 1; }));
    group.on_fault(count);
    EXPECT_TRUE(eventually([&] { return calls == 2; }));
    std::this_thread::sleep_for(3 * bootstrap::kTick);
    EXPECT_EQ(calls, 2);
  });
}

TEST(OnFault, ACallbackMayShrinkAndDropTheGroup) {
  run_processes(3, [](Rank& rank) {
    const ResourceCounts before = ResourceCounts::count();
    std::optional<Group> group = quiet_group(rank);
    std::optional<Group> survivors;
    std::atomic<bool> registered = false;
    std::atomic<bool> done = false;
    if (rank.index() == 1) {
      group->abort();
      die(rank);
    }
    group->on_fault([&](const Error&) {
      EXPECT_TRUE(eventually([&] { return registered.load(); }));
      survivors = group->shrink();
      group.reset();
      done = true;
    });
    group->on_fault([](const Error&) { ADD_FAILURE() << "the group has been dropped"; });
    registered = true;
    ASSERT_TRUE(eventually([&] { return done.load(); }));
    EXPECT_EQ(members(*survivors, rank), (std::vector{0, 2}));
    survivors.reset();
    EXPECT_TRUE(before.restored());
  });
}

// A GPU's reaper destroys the watcher of a group that still had work queued when it was dropped.
TEST(OnFault, ACallbackThatDroppedTheGroupHoldsUpNeitherPollsNorAnyThread) {
  const auto health = std::make_shared<bootstrap::SharedHealth>(
      bootstrap::Control::create(1), bootstrap::Member{"dropped", 0, 1, kPatient, LogLevel::off});
  std::atomic<int> stage = 0;
  std::optional<bootstrap::Watcher> watcher(std::in_place, health);
  std::atomic<int> polls = 0;
  watcher->start_polling([&] { ++polls; });
  watcher->on_fault([&](const Error&) {
    watcher->cancel_callbacks();
    stage = 1;
    EXPECT_TRUE(eventually([&] { return stage == 2; }));
    stage = 3;
  });
  health->fail({ErrorCode::aborted, "abort"});
  EXPECT_TRUE(eventually([&] { return stage == 1; }));
  const int before = polls;
  EXPECT_TRUE(eventually([&] { return polls > before + 2; }));
  watcher.reset();
  EXPECT_TRUE(health->gone(0));
  const int last = polls;
  std::this_thread::sleep_for(3 * bootstrap::kTick);
  EXPECT_EQ(polls, last);
  stage = 2;
  EXPECT_TRUE(eventually([&] { return stage == 3; }));
}

TEST(OnFault, DroppingTheGroupWaitsForARunningCallback) {
  run_both_ways(1, [](Rank& rank) {
    std::atomic<int> stage = 0;
    std::optional<Group> group = quiet_group(rank);
    group->on_fault([&](const Error&) {
      stage = 1;
      std::this_thread::sleep_for(50ms);
      stage = 2;
    });
    group->abort();
    EXPECT_TRUE(eventually([&] { return stage > 0; }));
    group.reset();
    EXPECT_EQ(stage, 2);
  });
}

TEST(OnFault, TheFaultIsLoggedOnce) {
  run_processes(1, [](Rank& rank) {
    testing::internal::CaptureStderr();
    {
      Group group = rank.make_group({.name = "loud"}, {{"SYMMEM_LOG", "fault"}});
      group.abort("first");
      group.abort("second");
      std::this_thread::sleep_for(3 * bootstrap::kTick);
    }
    EXPECT_EQ(testing::internal::GetCapturedStderr(),
              concat("symmem: aborted: group \"loud\", rank 0 of 1: abort: first [this is process ",
                     ::getpid(), " on ", os::ProcessName::here().host.data(), "]\n"));
  });
}

TEST(Log, ShowsAGroupsNameAndAReasonAsText) {
  run_processes(1, [](Rank& rank) {
    testing::internal::CaptureStderr();
    {
      Group group = rank.make_group({.name = "a\n\x1b[2J"}, {{"SYMMEM_LOG", "call"}});
      group.barrier();
      group.abort(std::string_view("b\0\r", 3));
    }
    const std::string log = testing::internal::GetCapturedStderr();
    EXPECT_NE(log.find("symmem: a\\x0a\\x1b[2J, rank 0: barrier\n"), std::string::npos) << log;
    EXPECT_NE(log.find("abort: b\\x00\\x0d [this is process "), std::string::npos) << log;
  });
}

TEST(Idleness, AHundredGroupsWakeNoMoreOftenThanOne) {
  run_processes(1, [](Rank& rank) {
    std::vector<Group> groups;
    groups.reserve(100);
    while (groups.size() < 100) groups.push_back(rank.make_group());
    const auto sleeps = [] {
      rusage usage{};
      EXPECT_EQ(::getrusage(RUSAGE_SELF, &usage), 0);
      return usage.ru_nvcsw;
    };
    std::this_thread::sleep_for(100ms);
    const auto start = std::chrono::steady_clock::now();
    const long before = sleeps();
    std::this_thread::sleep_for(500ms);
    const long woken = sleeps() - before;
    EXPECT_LT(woken, 4 * ((std::chrono::steady_clock::now() - start) / bootstrap::kTick));
  });
}

}  // namespace
}  // namespace symmem::test
