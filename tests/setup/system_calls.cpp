// The nth system call of one rank fails, for every n.
#include <algorithm>
#include <optional>
#include <set>

#include "setup/sabotage.hpp"
#include "setup/support.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;

constexpr int kRanks = 3;
constexpr int kMostCalls = 2000;

struct Outcome {
  bool struck;
  bool failed;
};

using Attempt = std::function<void()>;

/// Repeats `attempt`, failing a later `call` of the victim's each time, until it makes no more of
/// them. Returns whether any of those failures failed it.
bool fail_each(std::string_view call, Rank& rank, int victim, const Attempt& attempt) {
  bool fatal = false;
  for (int nth = 1, tries = 0; tries < kMostCalls; ++tries) {
    std::optional<Error> error;
    Outcome outcome{};
    {
      const auto sabotage = Sabotage::of(call, rank.index() == victim ? nth : -1);
      error = error_of(attempt);
      outcome = {sabotage.struck(), error.has_value()};
    }
    const std::vector<Outcome> outcomes = rank.gather(outcome);
    const auto failures = std::ranges::count(outcomes, true, &Outcome::failed);
    if (!outcomes[victim].struck) {
      if (failures == 0) return fatal;
      continue;  // A short deadline passed on a busy machine.
    }
    EXPECT_TRUE(failures == 0 || failures == kRanks)
        << call << " " << nth << ": " << (error ? error->what() : "no error here");
    fatal = fatal || failures > 0;
    ++nth;
  }
  ADD_FAILURE() << "set-up never succeeded";
  return fatal;
}

void fail_every_call(Rank& rank, int victim, const Attempt& attempt) {
  const ResourceCounts before = ResourceCounts::count();
  std::set<std::string_view> needed{
      "socket",    "sendmsg", "recvmsg", "memfd_create",
      "fallocate", "fcntl",   "mmap",    victim == 0 ? "accept4" : "connect"};
  for (const std::string_view call : Sabotage::calls()) {
    if (fail_each(call, rank, victim, attempt)) needed.erase(call);
  }
  for (const std::string_view call : needed) ADD_FAILURE() << call << " never failed set-up";
  EXPECT_TRUE(before.restored());
}

// A rank that fails before it has reached the others can be missed only at the deadline.
TEST(SystemCalls, FailWhileAGroupForms) {
  for (const int victim : {0, 2}) {
    run_processes(kRanks, [&](Rank& rank) {
      fail_every_call(rank, victim, [&] {
        rank.make_group({.timeout = 150ms}, {{"SYMMEM_LOG", "off"}}).barrier();
      });
    });
  }
}

TEST(SystemCalls, FailInAGroupThatCarriesOn) {
  for (const int victim : {0, 2}) {
    run_processes(kRanks, [&](Rank& rank) {
      Group& group = rank.group();
      const Memory memory = Device::cpu().allocate(4096, MemoryKind::shareable);
      fail_every_call(rank, victim, [&] {
        const auto error = error_of([&] {
          const Buffer allocated = group.allocate(4096);
          const Buffer shared = group.rendezvous(memory.data(), memory.size());
          const Group part = group.split(rank.index() % 2, 0);
        });
        if (!error) return;
        const bool own = rank.index() == victim;
        EXPECT_TRUE(is_error(error, own ? ErrorCode::out_of_memory : ErrorCode::aborted,
                             {"Cannot allocate memory"}));
        throw Error(*error);
      });
      expect_working(group);
    });
  }
}

TEST(SystemCalls, AreRetriedWhenInterrupted) {
  run_processes(kRanks, [](Rank& rank) {
    const auto sabotage = Sabotage::by_signals();
    Group group = rank.make_group().split(0, 0);
    expect_working(group);
    EXPECT_TRUE(sabotage.struck());
  });
}

}  // namespace
}  // namespace symmem::test
