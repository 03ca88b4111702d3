// Windows of unequal size, addresses in them, and puts and signals.
#include <chrono>
#include <thread>
#include <vector>

#include "nccl/client.hpp"

namespace symmem::test {
namespace {

constexpr DataType kType = DataType::int32;
constexpr std::size_t kCount = 30'000;

/// A window with `rank + 1` slots of `kCount` elements, which starts at another offset on each
/// rank.
struct Slots {
  explicit Slots(Rank& rank)
      : comm(rank.fixture<Client>().comm),
        memory(allocate(bytes_of(rank.size()))),
        array(rank, kType, kCount * (rank.index() + 1), memory + 256 * rank.index()) {
    ok(ncclCommWindowRegister(comm, array.at(), bytes_of(rank.index()), &window,
                              NCCL_WIN_COLL_SYMMETRIC | NCCL_WIN_STRICT_ORDERING));
  }
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;
  ~Slots() {
    ok(ncclCommWindowDeregister(comm, window));
    ok(ncclMemFree(memory));
  }

  static std::size_t offset_of(int slot) { return slot * kCount * size_of(kType); }
  static std::size_t bytes_of(int rank) { return offset_of(rank + 1); }

  static std::byte* allocate(std::size_t bytes) {
    void* data = nullptr;
    ok(ncclMemAlloc(&data, bytes));
    return static_cast<std::byte*>(data);
  }

  ncclComm_t comm;
  std::byte* memory;
  Array array;
  ncclWindow_t window = nullptr;
};

}  // namespace

RANK_TEST(Windows, OfUnequalSizeServeCollectivesAnywhereInThem) {
  auto& client = rank.fixture<Client>();
  Slots slots(rank);
  for (const std::size_t place : {std::size_t{0}, kCount * rank.index() / 2}) {
    slots.array.write(client.data.input(kType, rank.index()), kCount, place);
    void* data = slots.array.at(place);
    ok(ncclAllReduce(data, data, kCount, ncclInt, ncclSum, client.comm, client.stream));
    client.finish();
    slots.array.expect(client.data.reduced(kType, ReduceOp::sum), kCount, place);
    slots.array.check();
  }
}

// vLLM allocates and registers in the middle of its captures.
RANK_TEST(Windows, MayBeMadeDuringACapture) {
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  std::byte* memory = nullptr;
  ncclWindow_t window = nullptr;
  const auto replay = streams::capture(stream, [&] {
    memory = Slots::allocate(Slots::bytes_of(rank.size()));
    ok(ncclCommWindowRegister(comm, memory, Slots::bytes_of(rank.index()), &window,
                              NCCL_WIN_COLL_SYMMETRIC));
    ok(ncclAllReduce(memory, memory, kCount, ncclInt, ncclSum, comm, stream));
  });
  Array array(rank, kType, kCount, memory);
  array.write(data.input(kType, rank.index()), kCount);
  replay();
  streams::synchronize(stream);
  array.expect(data.reduced(kType, ReduceOp::sum), kCount);
  array.check();
  ok(ncclCommWindowDeregister(comm, window));
  ok(ncclMemFree(memory));
}

RANK_TEST(Windows, WithOneBadRangeAreRefusedOnAllRanks) {
  ncclComm_t comm = rank.fixture<Client>().comm;
  std::byte* memory = Slots::allocate(4096);
  const bool overruns = rank.index() == 1;
  ncclWindow_t window = nullptr;
  gives(ncclCommWindowRegister(comm, memory, overruns ? 64 << 20 : 4096, &window, NCCL_WIN_DEFAULT),
        overruns ? ncclInvalidArgument : ncclRemoteError, overruns ? "" : "rank 1 failed");
  EXPECT_EQ(window, nullptr);
  expect_sums(rank, comm, ranks_of(rank));
  ok(ncclMemFree(memory));
}

RANK_TEST(Windows, GiveAddressesInEachRanksMemory) {
  auto& client = rank.fixture<Client>();
  Slots slots(rank);
  slots.array.write(client.data.input(kType, rank.index()), kCount, kCount * rank.index());
  rank.meet();

  void* address = nullptr;
  for (const auto find : {ncclGetPeerDevicePointer, ncclGetLsaDevicePointer}) {
    for (const int peer : ranks_of(rank)) {
      Array copy(rank, kType, kCount);
      ok(find(slots.window, Slots::offset_of(peer), peer, &address));
      streams::copy(copy.at(), address, Slots::offset_of(1), client.stream);
      client.finish();
      copy.expect(client.data.input(kType, peer), kCount);
      copy.check();
    }
    gives(find(slots.window, Slots::bytes_of(0) + 1, 0, &address), ncclInvalidArgument,
          "rank 0's window of 120000");
    gives(find(slots.window, 0, rank.size(), &address), ncclInvalidArgument, "is not one of");
    gives(find(nullptr, 0, 0, &address), ncclInvalidArgument, "window is null");
  }
  ok(ncclWinGetUserPtr(client.comm, slots.window, &address));
  EXPECT_EQ(address, slots.array.at());
  ok(ncclGetLsaMultimemDevicePointer(slots.window, 0, &address));
  EXPECT_EQ(address, nullptr);
  rank.meet();
}

// Each rank fills its slot in the windows that have one, its own included.
RANK_TEST(Puts, ArriveBeforeTheirSignalsEagerlyAndInGraphs) {
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  const int self = rank.index();
  const Slots slots(rank);
  Array source(rank, kType, kCount);
  Array seen(rank, kType, kCount * (self + 1));
  std::vector<ncclWaitSignalDesc_t> waits;
  for (int peer = 0; peer <= self; ++peer) waits.push_back({1, peer, 0, 0});

  const auto exchange = [&] {
    ok(ncclGroupStart());
    for (int peer = self; peer < rank.size(); ++peer) {
      ok(ncclPutSignal(source.at(), kCount, ncclInt, peer, slots.window, Slots::offset_of(self), 0,
                       0, 0, comm, stream));
    }
    ok(ncclWaitSignal(self + 1, waits.data(), comm, stream));
    ok(ncclGroupEnd());
    streams::copy(seen.at(), slots.array.at(), Slots::bytes_of(self), stream);
  };
  const std::function<void()> replay = streams::capture(stream, exchange);
  for (const std::size_t round : {0, 1, 2}) {
    source.write(data.input(kType, self), kCount, 0, round);
    if (self == 0) streams::delay(stream);
    round == 0 ? exchange() : replay();
    streams::synchronize(stream);
    for (int peer = 0; peer <= self; ++peer) {
      seen.expect(data.input(kType, peer), kCount, kCount * peer, round);
    }
    seen.check();
    rank.meet();
  }
}

RANK_TEST(Signals, AreCountedForEachIndexAndContext) {
  auto& client = rank.fixture<Client>();
  const auto signal = [&](int index, int context) {
    if (rank.index() == 0) ok(ncclSignal(1, index, context, 0, client.comm, client.stream));
  };
  const auto wait = [&](int count, int index, int context) {
    ncclWaitSignalDesc_t wanted{.opCnt = count, .peer = 0, .sigIdx = index, .ctx = context};
    if (rank.index() == 1) ok(ncclWaitSignal(1, &wanted, client.comm, client.stream));
  };
  signal(1, 2);
  signal(2, 1);
  signal(1, 0);
  wait(2, 1, 2);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_TRUE(rank.index() != 1 || !streams::is_idle(client.stream));
  rank.meet();
  signal(1, 2);
  wait(1, 2, 1);
  wait(1, 1, 0);
  client.finish();
}

RANK_TEST(Puts, AndSignalsAreCheckedAndLeaveTheCommunicatorUsable) {
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  const Slots slots(rank);
  const auto put = [&](std::size_t count, int peer, ncclWindow_t window, std::size_t offset) {
    return ncclPutSignal(slots.array.at(), count, ncclInt, peer, window, offset, 0, 0, 0, comm,
                         stream);
  };
  gives(put(kCount, 0, slots.window, 4), ncclInvalidArgument, "do not fit in rank 0's window");
  gives(put(1, 0, slots.window, SIZE_MAX - 1), ncclInvalidArgument, "do not fit");
  gives(put(1, -1, slots.window, 0), ncclInvalidArgument, "peer -1");
  gives(put(1, 0, nullptr, 0), ncclInvalidArgument, "window is not one");
  gives(ncclSignal(rank.size(), 0, 0, 0, comm, stream), ncclInvalidArgument, "peer");
  gives(ncclSignal(0, 16, 0, 0, comm, stream), ncclInvalidArgument, "signal 16");
  gives(ncclSignal(0, 0, -1, 0, comm, stream), ncclInvalidArgument, "context -1");
  gives(ncclSignal(0, 0, 0, 1, comm, stream), ncclInvalidArgument, "flags 1");
  ncclWaitSignalDesc_t waits[] = {{1, 0, 0, 0}, {0, 0, 0, 0}};
  gives(ncclWaitSignal(0, waits, comm, stream), ncclInvalidArgument, "no signal");
  gives(ncclWaitSignal(2, waits, comm, stream), ncclInvalidArgument, "opCnt is 0");
  expect_sums(rank, comm, ranks_of(rank));
  slots.array.check();
}

}  // namespace symmem::test
