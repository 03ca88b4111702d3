// How reports name a group, its ranks and their processes.
#include <sys/utsname.h>
#include <unistd.h>

#include <span>
#include <string>
#include <vector>

#include "setup/support.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;

/// Collective: `process 4242 on node`, for each rank.
std::vector<std::string> processes_of(Group& group) {
  const std::vector<int> mine{::getpid()};
  std::vector<int> ids(group.size());
  group.all_gather(std::span(mine), std::span(ids));
  utsname machine = {};
  ::uname(&machine);
  std::vector<std::string> processes;
  processes.reserve(ids.size());
  for (const int id : ids) processes.push_back(concat("process ", id, " on ", machine.nodename));
  return processes;
}

TEST(Report, OfASubgroupNamesTheLateRankByItsGlobalRankAndProcess) {
  run_processes(4, [](Rank& rank) {
    Group world = quiet_group(rank, {.name = "all", .description = "tensor\nparallel"});
    const std::vector<std::string> processes = processes_of(world);
    Group part = world.split(rank.index() == 1 ? 1 : 0, 0);
    if (rank.index() == 0) {
      EXPECT_EQ(part.global_ranks(), (std::vector{0, 2, 3}));
      EXPECT_TRUE(blames(error_of([&] { part.wait_signal(2, {.timeout = 20ms}); }),
                         ErrorCode::timeout, 2,
                         {R"(group "all/0" ("tensor\x0aparallel"), rank 0 of 3 (global rank 0): )",
                          concat("for global rank 3; absent: global rank 3 [global rank 3 is ",
                                 processes[3], "; this is ", processes[0], "]")}));
    }
    rank.meet();
  });
}

TEST(Report, KeepsTheGivenGlobalRanksThroughShrink) {
  run_processes(3, [](Rank& rank) {
    Group group = quiet_group(rank, {.global_ranks = {30, 10, 20}});
    if (rank.index() == 0) {
      (void)error_of([&] { group.wait_signal(1, {.timeout = 20ms}); });
    }
    rank.meet();
    EXPECT_TRUE(blames(group.status(), ErrorCode::timeout, 1, {"for global rank 10"}));
    if (rank.index() != 1) {
      Group survivors = group.shrink();
      EXPECT_EQ(survivors.global_ranks(), (std::vector{30, 20}));
      const std::size_t bytes = 64 + survivors.rank();
      EXPECT_TRUE(blames(error_of([&] { return survivors.allocate(bytes); }), ErrorCode::mismatch,
                         1 - survivors.rank(),
                         {concat("global rank ", rank.index() == 0 ? 20 : 30, " called")}));
    }
    rank.meet();
  });
}

TEST(Report, OfAnAbortNamesTheProcessThatAborted) {
  run_processes(2, [](Rank& rank) {
    Group group = quiet_group(rank);
    const std::vector<std::string> processes = processes_of(group);
    rank.meet();
    if (rank.index() == 1) group.abort("enough");
    rank.meet();
    if (rank.index() == 1) return;
    EXPECT_TRUE(blames(group.status(), ErrorCode::aborted, 1,
                       {concat(": rank 1 reports: abort: enough [rank 1 is ", processes[1])}));
  });
}

TEST(GlobalRanks, MustBeOneForEachRankAndDistinct) {
  run_processes(2, [](Rank& rank) {
    const auto refuses = [&](const std::vector<int>& ranks, const char* cause) {
      return is_error(error_of([&] { return quiet_group(rank, {.global_ranks = ranks}); }),
                      ErrorCode::invalid_argument, {cause});
    };
    EXPECT_TRUE(refuses({4}, "has 1 entries, but the group has 2 ranks"));
    EXPECT_TRUE(refuses({4, 4}, "holds 4 twice"));
    EXPECT_TRUE(refuses({4, -1}, "negative rank -1"));
  });
}

}  // namespace
}  // namespace symmem::test
