// The work behind a failed GPU call does not run until the program has been told.
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <functional>
#include <thread>

#include <symmem/tuning.hpp>
#include "faults/faults.hpp"
#include "workload/words.hpp"

#define NEEDS_GPU_RANKS()                                \
  if (!rank.on_gpu() || rank.size() < 2)                 \
  GTEST_SKIP() << "it needs --device=cuda, and several " \
                  "ranks"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;

constexpr auto kDeadline = 20ms;

/// Long enough for the deadline to pass and for a stream that is not held to drain.
void linger() { std::this_thread::sleep_for(150ms); }

/// Work for the rank's stream that shows whether it has run.
class Witness {
 public:
  explicit Witness(Rank& rank)
      : rank_(rank), word_(rank.fixture<Mailbox>().memory.span<std::uint32_t>().data()) {
    *word_ = 0;
  }

  void queue() const { rank_.stream().write_value(word_, 1); }
  [[nodiscard]] bool has_run() const { return std::atomic_ref(*word_) != 0; }

  [[nodiscard]] bool runs() const {
    for (int turn = 0; turn < 5000 && !has_run(); ++turn) std::this_thread::sleep_for(1ms);
    return has_run();
  }

 private:
  Rank& rank_;
  std::uint32_t* word_;
};

/// Rank 0 makes `call` alone, with a witness behind it, and runs `then` once it has failed.
void fail_alone(Rank& rank, const GroupOptions& options, const Case& call,
                const std::function<void(Group&, const Witness&)>& then) {
  Bench bench = doomed_bench(rank, options, 8 * kMiB);
  bench.prepare({&call, 1});
  if (rank.index() == 0) {
    const Witness witness(rank);
    bench.issue(0, {rank.stream(), kDeadline});
    witness.queue();
    linger();
    then(bench.group(), witness);
    EXPECT_TRUE(witness.runs());
  }
  rank.meet();
}

RANK_TEST(CudaHold, EveryKindOfCallHoldsItsStream) {
  NEEDS_GPU_RANKS();
  for (const Kind kind : kKinds) {
    const std::size_t bytes = kind == Kind::all_gather || kind == Kind::reduce ? kKiB : 1280 * kKiB;
    fail_alone(rank, {}, sized({.kind = kind, .root = 1}, bytes, rank.size()),
               [&](Group& group, const Witness& witness) {
                 // Blocks that poll host memory take 0.1 s to look at the clock.
                 if (topology_of(group) == Topology::host_memory)
                   std::this_thread::sleep_for(500ms);
                 EXPECT_FALSE(witness.has_run()) << to_string(kind);
                 EXPECT_TRUE(is_error(group.status(), ErrorCode::timeout));
               });
  }
}

RANK_TEST(CudaHold, EveryWayOfBeingToldEndsIt) {
  NEEDS_GPU_RANKS();
  Event event = rank.device().create_event();
  const Memory on_gpu = rank.device().allocate(4);
  std::uint32_t pageable = 0;
  const std::function<void(Group&)> throwers[] = {
      [&](Group& group) { group.synchronize(rank.stream()); },
      [&](Group& group) { group.barrier({.stream = rank.stream()}); },
      [&](Group& group) { static_cast<void>(group.allocate(64)); },
      [&](Group&) { rank.stream().synchronize(); },
      [&](Group&) { rank.device().synchronize(); },
      [&](Group&) {
        event.record(rank.stream());
        event.synchronize();
      },
      [&](Group&) {
        rank.device().copy(&pageable, on_gpu.data(), sizeof pageable, rank.stream());
      }};
  for (const auto& thrower : throwers) {
    fail_alone(rank, {}, {.count = 100}, [&](Group& group, const Witness& witness) {
      EXPECT_FALSE(witness.has_run());
      EXPECT_TRUE(is_error(error_of([&] { thrower(group); }), ErrorCode::timeout, {"all_reduce"}))
          << "way " << &thrower - throwers;
    });
  }
}

RANK_TEST(CudaHold, ACallbackHasItsSayFirst) {
  NEEDS_GPU_RANKS();
  std::atomic<bool> ran_during_callback = true;
  fail_alone(rank, {}, {.count = 100}, [&](Group& group, const Witness& witness) {
    group.on_fault([&](const Error&) {
      linger();
      ran_during_callback = witness.has_run();
    });
  });
  EXPECT_EQ(ran_during_callback, rank.index() != 0);
}

RANK_TEST(CudaHold, OnAbortOutlastsAPoll) {
  NEEDS_GPU_RANKS();
  fail_alone(rank, {.drain = Drain::on_abort}, {.count = 100},
             [](Group& group, const Witness& witness) {
               const FaultListener listener(group);
               EXPECT_TRUE(is_error(listener.wait(), ErrorCode::timeout));
               EXPECT_TRUE(is_error(group.status(), ErrorCode::timeout));
               linger();
               EXPECT_FALSE(witness.has_run());
               group.abort();
             });
}

RANK_TEST(CudaHold, AtOnceDoesNotHold) {
  NEEDS_GPU_RANKS();
  fail_alone(rank, {.drain = Drain::at_once}, {.count = 100},
             [](Group& group, const Witness& witness) {
               EXPECT_TRUE(witness.runs());
               EXPECT_TRUE(is_error(group.status(), ErrorCode::timeout));
             });
}

// The stream's queue fills up behind the first barrier, so a launch blocks before the fault comes.
RANK_TEST(CudaHold, ALaunchThatIsBlockedBehindItThrows) {
  NEEDS_GPU_RANKS();
  Group group = doomed_group(rank);
  const auto run_ahead = [&] {
    for (int call = 0; call < 1'000'000; ++call)
      group.barrier({.stream = rank.stream(), .timeout = 500ms});
  };
  if (rank.index() == 0) {
    EXPECT_TRUE(is_error(error_of(run_ahead), ErrorCode::timeout));
    rank.stream().synchronize();
  }
  rank.meet();
}

// Rank 1 stays away from a barrier that rank 0 gives up on, and then reads rank 0's memory.
RANK_TEST(CudaHold, AGetFromARankThatGaveUpHolds) {
  NEEDS_GPU_RANKS();
  Group group = doomed_group(rank);
  const Buffer buffer = group.allocate(64);
  const Witness witness(rank);
  std::uint32_t* gate = rank.fixture<Mailbox>().memory.span<std::uint32_t>().data() + 1;
  *gate = 0;
  if (rank.index() == 1) {
    rank.stream().wait_value(gate, 1);
    group.get(buffer.local().subspan(0, 32), buffer.local().subspan(32, 32), 0, {rank.stream()});
    witness.queue();
  }
  rank.meet();
  if (rank.index() == 0) {
    group.barrier({.stream = rank.stream(), .timeout = kDeadline});
    EXPECT_TRUE(is_error(await_fault(group), ErrorCode::timeout));
  }
  rank.meet();
  if (rank.index() == 1) {
    std::atomic_ref(*gate).store(1);
    linger();
    EXPECT_FALSE(witness.has_run());
    EXPECT_TRUE(is_error(group.status(), ErrorCode::timeout));
    EXPECT_TRUE(witness.runs());
  }
  rank.meet();
}

RANK_TEST(CudaDeadline, StandsStillWhileTheProcessIsStopped) {
  NEEDS_GPU_RANKS();
  NEEDS_PROCESSES();
  Bench bench = doomed_bench(rank, {.timeout = 1s});
  const pid_t waiter = rank.gather(::getpid()).front();
  bench.prepare(std::array{Case{.count = 100}});
  if (rank.index() == 0) bench.issue(0);
  rank.meet();
  if (rank.index() == 1) {
    ::kill(waiter, SIGSTOP);
    std::this_thread::sleep_for(1500ms);
    ::kill(waiter, SIGCONT);
  }
  rank.meet();
  if (rank.index() != 0) bench.issue(0);
  EXPECT_TRUE(bench.check());
}

// The process ends while its kernel runs, which an MPS server may not survive.
RANK_TEST(CudaUntold, TheProcessEndsAndTheWorkNeverRuns) {
  NEEDS_GPU_RANKS();
  NEEDS_PROCESSES();
  Group group = doomed_group(rank, {.hold_timeout = 200ms});
  const Buffer buffer = group.allocate(4);
  if (rank.index() == 0) {
    group.barrier({.stream = rank.stream(), .timeout = kDeadline});
    rank.stream().write_value(buffer.handle().peers<std::uint32_t>()[1], 1);
    rank.expect_death();
    std::this_thread::sleep_for(20s);
  }
  const auto deadline = Clock::now() + 10s;
  while (!group.has_left(0) && Clock::now() < deadline) linger();
  EXPECT_TRUE(group.has_left(0));
  linger();
  EXPECT_TRUE(all_equal(rank, buffer.local<std::uint32_t>(), 0));
}

}  // namespace
}  // namespace symmem::test
