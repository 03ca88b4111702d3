// Runs under `mpirun`, on stand-in machines. The first argument is the device.
#include <symmem/mpi.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <functional>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include <symmem/arithmetic.hpp>
#include "harness/errors.hpp"
#include "harness/suite.hpp"
#include "islands/spanning_cases.hpp"

namespace symmem::test {
namespace {

std::string_view device_name;

/// As MPI sees them.
Islands machines_of(MPI_Comm comm) {
  std::array<char, MPI_MAX_PROCESSOR_NAME> name = {};
  int size = 0;
  MPI_Get_processor_name(name.data(), &size);
  const auto label = static_cast<int>(std::hash<std::string_view>()(name.data()));
  MPI_Comm_size(comm, &size);
  std::vector<int> labels(size);
  MPI_Allgather(&label, 1, MPI_INT, labels.data(), 1, MPI_INT, comm);
  return islands_of(labels);
}

/// As Ctrl-Z and then `fg` would.
void stop_for(std::chrono::milliseconds time) {
  const pid_t self = ::getpid();
  const pid_t child = ::fork();
  ASSERT_NE(child, -1);
  if (child == 0) {
    ::kill(self, SIGSTOP);
    std::this_thread::sleep_for(time);
    ::kill(self, SIGCONT);
    ::_exit(0);
  }
  ::waitpid(child, nullptr, 0);
}

class Mpi : public testing::Test {
 protected:
  void TearDown() override { MPI_Barrier(MPI_COMM_WORLD); }

  void check_random_calls(const Group& part, MPI_Comm comm, std::size_t count, std::size_t bytes) {
    Random random(count);
    Bench bench(part, stream, 8 * kMiB);
    bench.expect_islands(machines_of(comm));
    EXPECT_TRUE(bench.run(spanning_cases(random, part, count, bytes)));
  }

  Device device = Device::parse(device_name);
  Stream stream = device.create_stream();
  Group group = Group::from_network(device, mpi::network(MPI_COMM_WORLD),
                                    {.timeout = std::chrono::seconds(30)});
  Islands machines = machines_of(MPI_COMM_WORLD);
};

TEST_F(Mpi, TheIslandsAreTheMachines) {
  EXPECT_GT(machines.size(), 1);
  EXPECT_EQ(std::ranges::count(machines, group.island()), 1);
  EXPECT_EQ(std::ranges::count(group.island(), group.rank()), 1);
}

TEST_F(Mpi, RandomCallsMatchTheReference) {
  check_random_calls(group, MPI_COMM_WORLD, 200, 32 * kKiB);
  check_random_calls(group, MPI_COMM_WORLD, 40, kMiB);
}

TEST_F(Mpi, APartOfTheGroupWorksOnItsOwn) {
  const int color = group.rank() == 1 ? -5 : 5;
  MPI_Comm same = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, color + 5, -group.rank(), &same);
  check_random_calls(group.split(color, -group.rank()), same, 50, 8 * kKiB);
  MPI_Comm_free(&same);
}

TEST_F(Mpi, WithoutANetworkAGroupAcrossMachinesIsRefused) {
  const auto error = error_of([&] {
    return Group::from_all_gather(device, group.rank(), group.size(),
                                  mpi::network(MPI_COMM_WORLD).all_gather);
  });
  const bool host = device.kind() == DeviceKind::cpu;
  if (host || !device.supports(Feature::fabric_handles)) {
    EXPECT_TRUE(is_error(error, ErrorCode::unsupported, {host ? "from_network" : "fabric"}));
  }
  EXPECT_TRUE(is_error(error_of([&] { return Group::from_environment(device); }),
                       ErrorCode::unsupported, {"spans machines"}));
  EXPECT_TRUE(is_error(error_of([] { return mpi::network(MPI_COMM_NULL); }),
                       ErrorCode::invalid_argument, {"MPI_COMM_NULL"}));
}

TEST_F(Mpi, AMessageOfAnotherSizeIsAMismatch) {
  const Memory memory = device.allocate(64);
  for (const std::size_t expected : {8, 32}) {
    Group fresh = group.split(0, 0);
    if (fresh.rank() == 0) fresh.send(memory.span<float>().subspan(0, 4), machines[1][0], {stream});
    if (fresh.rank() == machines[1][0]) {
      const auto part = memory.span<std::byte>().subspan(0, expected);
      EXPECT_TRUE(blames(error_of([&] { fresh.recv(part, 0, {stream}); }), ErrorCode::mismatch, 0));
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST_F(Mpi, PiecesHideNoDifferenceInLength) {
  constexpr std::size_t kPiece = 1000;
  const int peer = machines[1][0];
  for (const auto& [sent, expected] :
       {std::pair(4, 4), std::pair(5, 5), std::pair(4, 2), std::pair(2, 4), std::pair(3, 2)}) {
    const Network network = mpi::network(MPI_COMM_WORLD, {.piece_bytes = kPiece});
    std::vector<std::byte> data(3 * kPiece, std::byte{group.rank() == 0});
    const auto carry = [&](int halves, int other) {
      const MessageBatch::Message message{data.data(), halves * kPiece / 2, other};
      MessageBatch batch{.sends = {}, .receives = {}, .timeout = Timeout(5), .check = [] {}};
      (group.rank() == 0 ? batch.sends : batch.receives) = {&message, 1};
      return error_of([&] { network.exchange(batch); });
    };
    if (group.rank() == 0) {
      const auto error = carry(sent, peer);  // Part of a longer one is never received.
      EXPECT_TRUE(!error || sent > expected);
    } else if (group.rank() == peer && sent != expected) {
      EXPECT_TRUE(blames(carry(expected, 0), ErrorCode::mismatch, 0));
    } else if (group.rank() == peer) {
      EXPECT_FALSE(carry(expected, 0));
      EXPECT_EQ(std::ranges::count(data, std::byte{1}), sent * kPiece / 2);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  EXPECT_TRUE(is_error(error_of([] { return mpi::network(MPI_COMM_WORLD, {.piece_bytes = 0}); }),
                       ErrorCode::invalid_argument, {"piece_bytes"}));
}

TEST_F(Mpi, ADeadlineLeavesOutTheTimeForWhichTheRankWasStopped) {
  const Network network = mpi::network(MPI_COMM_WORLD);
  const int peer = machines[1][0];
  int word = group.rank();
  const MessageBatch::Message message{&word, sizeof word, group.rank() == 0 ? peer : 0};
  int polls = 0;
  const auto poll = [&] {
    if (++polls == 1) stop_for(std::chrono::milliseconds(2500));
    if (polls == 2) MPI_Send(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  };
  MessageBatch batch{.sends = {}, .receives = {}, .timeout = Timeout(2), .check = [] {}};
  if (group.rank() == 0) {
    MPI_Recv(nullptr, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    batch.sends = {&message, 1};
    network.exchange(batch);
  } else if (group.rank() == peer) {
    batch.receives = {&message, 1};
    batch.check = poll;
    EXPECT_FALSE(error_of([&] { network.exchange(batch); }));
    if (polls < 2) poll();
    EXPECT_EQ(word, 0);
  }
}

TEST_F(Mpi, AMachineThatNeverComesIsNamedAtTheDeadline) {
  if (group.island() == machines.back()) return;
  const auto error = error_of([&] {
    group.barrier({.stream = stream, .timeout = std::chrono::seconds(1)});
    group.synchronize(stream);
  });
  EXPECT_TRUE(blames(error, ErrorCode::timeout, machines.back().front(), {"waited 1 s"}));
}

}  // namespace

std::uint64_t suite_seed() { return 1; }

}  // namespace symmem::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  symmem::test::device_name = argc > 1 ? argv[1] : "cpu";
  if (symmem::test::device_name == "cuda" && symmem::Device::count(symmem::DeviceKind::cuda) == 0) {
    std::puts("Skipped: there is no GPU");
    return 77;
  }
  MPI_Init(&argc, &argv);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
