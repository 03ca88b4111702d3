// One rank does not come, in every operation and algorithm. Each operation waits in a group of its
// own, so that one deadline, or one death, serves many.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/concat.hpp"
#include "faults/faults.hpp"
#include "harness/background.hpp"
#include "harness/flags.hpp"

namespace symmem::test {
namespace {

const Flag kStride("stride", 1, 1, 100,
                   "try every Nth operation when a rank stops, leaves or exits");

/// The waits of one wave must be resident together, on this rank's part of a GPU.
constexpr std::size_t kGpuWave = 8;
constexpr int kBlocks = 3;

/// Long enough for the survivors to be waiting.
constexpr std::chrono::milliseconds kLastMoments(100);

using Call = std::function<void(Group&, const CallOptions&)>;

struct Wait {
  std::string name;
  Group group;
  Call call;
};

class Waits {
 public:
  /// Collective. Without a `timeout` the victim is expected to be lost.
  Waits(Rank& rank, int victim, std::optional<Timeout> timeout, std::int64_t stride)
      : rank_(rank), victim_(victim), timeout_(timeout), stride_(stride), skip_(victim % stride) {
    add_collectives();
    add_transfers();
    if (!timeout) add_set_up();
    while (streams_.size() < (rank.on_gpu() ? kGpuWave : waits_.size())) {
      streams_.push_back(rank.device().create_stream());
    }
    rank.meet();
  }

  void check_as_survivor() {
    for (std::size_t first = 0; first < waits_.size(); first += streams_.size()) {
      std::deque<Background> wave;
      for (std::size_t lane = 0; lane < streams_.size() && first + lane < waits_.size(); ++lane) {
        wave.emplace_back([this, first, lane] { check(waits_[first + lane], streams_[lane]); });
      }
      for (Background& waiter : wave) waiter.join();
    }
    check_recovery(rank_, waits_.front().group, victim_);
  }

  /// A rank that was only late learns what it did.
  void check_as_latecomer() const {
    for (const Wait& wait : waits_) {
      EXPECT_TRUE(blames(await_fault(wait.group), ErrorCode::timeout, victim_)) << wait.name;
    }
  }

 private:
  void check(Wait& wait, Stream& stream) const {
    const std::optional<Error> error = error_of([&] {
      wait.call(wait.group, {stream, timeout_});
      wait.group.synchronize(stream);
    });
    const ErrorCode code = timeout_ ? ErrorCode::timeout : ErrorCode::peer_lost;
    EXPECT_TRUE(blames(error, code, victim_, {concat("rank ", victim_)})) << "in " << wait.name;
  }

  void add(std::string name, const std::function<Call(Group&)>& make) {
    if (skip_++ % stride_ != 0) return;
    Group group = doomed_group(rank_, {.max_blocks = kBlocks});
    Call call = make(group);
    waits_.push_back({std::move(name), std::move(group), std::move(call)});
  }

  void add_case(const Case& call) {
    const auto make = [&](Group& group) {
      auto bench = std::make_shared<Bench>(group, rank_.stream(), kMiB);
      bench->prepare({&call, 1});
      return [bench](Group&, const CallOptions& how) { bench->issue(0, how); };
    };
    add(to_string(call), make);
  }

  void add_collectives() {
    for (const Case& call : every_call(rank_.group(), 512, Placement::ordinary)) {
      if (is_collective(call.kind) || call.kind == Kind::channel_barrier) add_case(call);
    }
    // The small calls above do not reach the kernels that use memory in place.
    for (const Case& call : every_kernel(rank_.group(), 128 * kKiB, Placement::symmetric)) {
      if (call.kernel.ends_with("_bulk") || call.kernel.ends_with("_direct") ||
          call.kernel == "copy_engine")
        add_case(call);
    }
  }

  void add_plain(std::string name, const Call& call) {
    add(std::move(name), [&](Group&) { return call; });
  }

  void add_transfers() {
    // More than a group could hold for a receiver that does not come.
    const Memory memory = rank_.device().allocate(65 * kMiB);
    const auto few = [memory] { return memory.span<float>().subspan(0, 4); };
    const int peer = victim_;
    add_plain("wait_signal", [=](Group& group, const CallOptions& how) {
      group.wait_signal(peer, {0, how.stream, how.timeout});
    });
    add_plain("recv", [=](Group& group, const CallOptions& how) { group.recv(few(), peer, how); });
    add_plain("send", [=](Group& group, const CallOptions& how) {
      group.send(memory.span<float>().subspan(64), peer, how);
    });
    add_plain("send_recv", [=](Group& group, const CallOptions& how) {
      const std::array sends{Send{memory.span<float>().subspan(32, 4), peer}};
      group.send_recv(sends, std::array{Recv{few(), peer}}, how);
    });
  }

  void add_set_up() {
    add_plain("allocate", [](Group& group, const CallOptions&) { (void)group.allocate(kKiB); });
    add_plain("split", [](Group& group, const CallOptions&) { (void)group.split(0, 0); });
  }

  Rank& rank_;
  int victim_;
  std::optional<Timeout> timeout_;
  std::int64_t stride_;
  std::int64_t skip_;
  std::vector<Wait> waits_;
  std::vector<Stream> streams_;
};

bool is_stopped(pid_t process) {
  std::string line;
  std::getline(std::ifstream(concat("/proc/", process, "/stat")), line);
  return line.find(") T ") != std::string::npos;
}

RANK_TEST(Absence, ARankNeverCalls) {
  NEEDS_RANKS(2);
  const int victim = victim_of(rank, 0);
  Waits waits(rank, victim, short_timeout(rank), 1);
  if (rank.index() != victim) waits.check_as_survivor();
  rank.meet();
  if (rank.index() == victim) waits.check_as_latecomer();
}

RANK_TEST(Absence, ARankIsStopped) {
  NEEDS_RANKS(2);
  NEEDS_PROCESSES();
  const int victim = victim_of(rank, 2);
  const pid_t process = rank.gather(::getpid())[victim];
  Waits waits(rank, victim, short_timeout(rank), *kStride);
  if (rank.index() == victim) {
    std::raise(SIGSTOP);
    waits.check_as_latecomer();
  } else {
    const auto deadline = Clock::now() + rank.layout().timeout;
    while (!is_stopped(process)) {
      ASSERT_LT(Clock::now(), deadline) << "rank " << victim << " has not stopped";
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    waits.check_as_survivor();  // It ends in collectives, so no survivor still needs it stopped.
    ::kill(process, SIGCONT);
  }
  rank.meet();
}

RANK_TEST(Absence, ARankLeavesItsGroups) {
  NEEDS_RANKS(2);
  const int victim = victim_of(rank, 1);
  {
    Waits waits(rank, victim, std::nullopt, *kStride);
    if (rank.index() == victim) {
      std::this_thread::sleep_for(kLastMoments);
    } else {
      waits.check_as_survivor();
    }
  }
  rank.meet();
}

/// The victim's stream is idle: killing a client in mid-kernel can take an MPS server with it.
void check_death(Rank& rank, int victim, std::int64_t stride, void (*die)()) {
  Waits waits(rank, victim, std::nullopt, stride);
  if (rank.index() == victim) {
    rank.expect_death();
    std::this_thread::sleep_for(kLastMoments);
    die();
  }
  waits.check_as_survivor();
}

RANK_TEST(Absence, ARankExits) {
  NEEDS_RANKS(2);
  NEEDS_PROCESSES();
  // NOLINTNEXTLINE(concurrency-mt-unsafe): exiting with live groups and threads is the test.
  check_death(rank, victim_of(rank, 0), *kStride, [] { std::exit(0); });
}

RANK_TEST(Absence, ARankIsKilled) {
  NEEDS_RANKS(2);
  NEEDS_PROCESSES();
  check_death(rank, victim_of(rank, 2), 1, [] { std::raise(SIGKILL); });
}

// Rank 0 has the shortest deadline, and all that it awaits is waiting for the last rank in turn.
RANK_TEST(Absence, ARankThatOnlyWaitsForTheAbsentOneIsNotBlamed) {
  NEEDS_RANKS(3);
  if (rank.on_gpu()) GTEST_SKIP() << "a kernel does not say whom it waits for";
  const int victim = rank.size() - 1;
  for (const bool barrier : {false, true}) {
    Group group = doomed_group(rank);
    const auto wait = [&] {
      if (rank.index() != 0) {
        group.wait_signal(rank.index() + 1);
      } else if (barrier) {
        group.barrier({.timeout = short_timeout(rank)});
      } else {
        group.wait_signal(1, {.timeout = short_timeout(rank)});
      }
    };
    if (rank.index() != victim) {
      EXPECT_TRUE(
          blames(error_of(wait), ErrorCode::timeout, victim, {concat("absent: rank ", victim)}));
      check_recovery(rank, group, victim);
    }
    rank.meet();
  }
}

/// This rank's half of a call that goes from rank 0 to its peers.
void queue_half(Rank& rank, Group& group, Kind kind, Span<std::byte> data) {
  const StreamView stream = rank.stream();
  const bool first = rank.index() == 0;
  if (kind == Kind::channel_barrier) {
    group.barrier({.channel = 0, .stream = stream});
  } else if (kind == Kind::signals) {
    first ? group.put_signal(1, {.stream = stream}) : group.wait_signal(0, {.stream = stream});
  } else {
    first ? group.send(data, 1, {stream}) : group.recv(data, 0, {stream});
  }
}

// The host learns of the timeout later than the kernels behind it run.
RANK_TEST(Absence, CallsQueuedBehindATimeoutReachNoPeer) {
  NEEDS_RANKS(2);
  if (!rank.on_gpu()) GTEST_SKIP() << "a host call throws before the next is made";
  const Memory memory = rank.device().allocate(kKiB);
  const StreamView stream = rank.stream();
  for (const Kind kind : {Kind::signals, Kind::send, Kind::channel_barrier}) {
    Group group = doomed_group(rank);
    const bool first = rank.index() == 0;
    const std::optional<Error> error = error_of([&] {
      if (first)
        group.wait_signal(1, {.channel = 1, .stream = stream, .timeout = short_timeout(rank)});
      queue_half(rank, group, kind, memory.span<std::byte>());
      // Waiting for the stream alone does not pass the fault on.
      first ? rank.stream().synchronize() : group.synchronize(stream);
    });
    if (!first) {
      EXPECT_TRUE(is_error(error, ErrorCode::timeout));
    }
    rank.meet();
  }
}

// A copy waits for nobody, and the rank that gave up has not yet told its host.
RANK_TEST(Absence, AGetFromARankThatGaveUpIsNotReportedAsDone) {
  NEEDS_RANKS(2);
  if (!rank.on_gpu()) GTEST_SKIP() << "a host call fails the group before it throws";
  const Memory memory = rank.device().allocate(kKiB);
  const StreamView stream = rank.stream();
  for (int round = 0; round < 4; ++round) {  // In any one, the watcher may tick in time.
    Group group = doomed_group(rank, {.drain = Drain::at_once});
    const Buffer buffer = group.allocate(kKiB);
    if (rank.index() == 0) {
      group.wait_signal(1, {.stream = stream, .timeout = short_timeout(rank)});
      rank.stream().synchronize();
    }
    rank.meet();
    if (rank.index() != 0) {
      const std::optional<Error> error = error_of([&] {
        group.get(buffer.local(), memory.span<std::byte>(), 0, {stream});
        group.synchronize(stream);
      });
      EXPECT_TRUE(is_error(error, ErrorCode::timeout));
    }
    rank.meet();
  }
}

RANK_TEST(Absence, RanksThatWaitInACircleAllSurvive) {
  Group group = doomed_group(rank);
  const std::optional<Error> error = error_of([&] {
    group.wait_signal((rank.index() + 1) % rank.size(), {0, rank.stream(), short_timeout(rank)});
    group.synchronize(rank.stream());
  });
  EXPECT_TRUE(is_error(error, ErrorCode::timeout));
  rank.meet();
  check_recovery(rank, group, -1);
}

}  // namespace
}  // namespace symmem::test
