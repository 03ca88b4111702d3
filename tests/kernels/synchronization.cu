// Signals, barriers, packets and bounded waits in users' kernels.

#include <chrono>
#include <cstdint>

#include <symmem/device/arch/packet.cuh>
#include <symmem/device/kernel.cuh>

#include "harness/errors.hpp"
#include "harness/suite.hpp"
#include "kernels/sheet.hpp"
#include "workload/words.hpp"

namespace symmem::test {
namespace {

constexpr int kRounds = 300;
constexpr int kLastChannel = kMaxChannels - 1;
constexpr auto kRelease = std::memory_order_release;
constexpr auto kAcquire = std::memory_order_acquire;

SYMMEM_HOST_DEVICE std::uint32_t token(int round, int rank, unsigned thread) {
  return (round * 128 + rank) * 1024 + thread;
}

__device__ int next(const GroupHandle& group) { return (group.rank + 1) % group.size; }
SYMMEM_HOST_DEVICE int previous(int rank, int size) { return (rank + size - 1) % size; }

/// Each round, all threads store to the next rank, the last warp late. They add up what arrives
/// from the previous one, after the slots.
template <class Scope, class Publish, class Release>
__device__ void relay(const BufferHandle& buffer, Publish publish, Release release) {
  const Scope scope;
  auto* own = buffer.local<std::uint32_t>();
  std::uint32_t sum = 0;
  for (int round = 0; round < kRounds; ++round) {
    if (scope.index + 32 >= scope.count) __nanosleep(2000);
    buffer.peers<std::uint32_t>()[next(buffer.group)][scope.index] =
        token(round, buffer.group.rank, scope.index);
    if (!publish()) return;
    sum += own[scope.count - 1 - scope.index];
    if (!release()) return;
  }
  own[scope.count + scope.index] = sum;
}

template <class Scope>
__global__ void relay_by_signals(BufferHandle buffer) {
  const GroupHandle& group = buffer.group;
  const int before = previous(group.rank, group.size);
  const auto pass = [&](int to, int from, int channel) {
    device::put_signal(Scope(), group, to, channel, kRelease);
    return device::wait_signal(Scope(), group, from, channel, kAcquire);
  };
  relay<Scope>(
      buffer, [&] { return pass(next(group), before, 0); },
      [&] { return pass(before, next(group), kLastChannel); });
}

template <class Scope>
__global__ void relay_by_barrier(BufferHandle buffer) {
  device::Barrier barrier(Scope(), buffer.group, kLastChannel);
  relay<Scope>(
      buffer,
      [&] {
        barrier.arrive(kRelease);
        return barrier.wait(kAcquire);
      },
      [&] { return barrier.arrive_and_wait(std::memory_order_acq_rel); });
}

void check_relay(Rank& rank, void (*kernel)(BufferHandle), unsigned threads) {
  Sheet sheet(rank, rank.group(), 4096);
  sheet.upload();
  kernel<<<1, threads, 0, rank.stream().native()>>>(sheet.handle());

  const int sender = previous(rank.index(), rank.size());
  for (unsigned thread = 0; thread < threads; ++thread) {
    std::uint32_t sum = 0;
    for (int round = 0; round < kRounds; ++round) sum += token(round, sender, threads - 1 - thread);
    store(sheet.image(), DataType::uint32, thread, token(kRounds - 1, sender, thread));
    store(sheet.image(), DataType::uint32, threads + thread, sum);
  }
  EXPECT_TRUE(sheet.matches()) << threads << " threads";
}

RANK_TEST(Signals, PublishTheWritesOfTheWholeScope) {
  check_relay(rank, relay_by_signals<device::Thread>, 1);
  check_relay(rank, relay_by_signals<device::Warp>, 32);
  check_relay(rank, relay_by_signals<device::Block>, 256);
}

RANK_TEST(Barriers, PublishTheWritesOfTheWholeScope) {
  check_relay(rank, relay_by_barrier<device::Thread>, 1);
  check_relay(rank, relay_by_barrier<device::Warp>, 32);
  check_relay(rank, relay_by_barrier<device::Block>, 256);
}

__global__ void answer(GroupHandle group, int peer) {
  if (!device::wait_signal(device::Warp(), group, peer, 5, kAcquire)) return;
  device::put_signal(device::Warp(), group, peer, 6, kRelease);
  static_cast<void>(device::Barrier(device::Warp(), group, 7).arrive_and_wait(kAcquire));
}

RANK_TEST(Signals, AreTheHostCallsOwn) {
  Group& group = rank.group();
  Sheet sheet(rank, group, 16);
  if (rank.index() == 0) {
    for (int peer = 1; peer < rank.size(); ++peer) {
      group.put_signal(peer, {.channel = 5, .stream = rank.stream()});
      group.wait_signal(peer, {.channel = 6, .stream = rank.stream()});
    }
    group.barrier({.channel = 7, .stream = rank.stream()});
  } else {
    answer<<<1, 32, 0, rank.stream().native()>>>(sheet.handle().group, 0);
  }
  EXPECT_NO_THROW(group.synchronize(rank.stream()));
}

/// The data is the flag that the slot held last, or will hold next.
__global__ void swap_packets(BufferHandle buffer) {
  const GroupHandle& group = buffer.group;
  const PeerPointer slots = buffer.signal_pad.as<device::Packet>();
  device::Barrier barrier(device::Block(), group, 0);
  std::uint64_t sum = 0;
  for (std::uint64_t flag = 1; flag <= kRounds; ++flag) {
    device::store_packet(slots[next(group)] + threadIdx.x, {flag + threadIdx.x - 1, flag});
    std::uint64_t data = 0;
    if (!device::wait_packet(group, previous(group.rank, group.size),
                             slots[group.rank] + threadIdx.x, flag, data))
      return;
    sum += data;
    if (!barrier.arrive_and_wait(std::memory_order_relaxed)) return;
  }
  buffer.local<std::uint64_t>()[threadIdx.x] = sum;
}

RANK_TEST(Packets, CarryAnyDataThroughTheSignalPad) {
  Sheet sheet(rank, rank.group(), 1024);
  sheet.upload();
  swap_packets<<<1, 64, 0, rank.stream().native()>>>(sheet.handle());
  for (std::size_t thread = 0; thread < 64; ++thread) {
    store(sheet.image(), DataType::uint64, thread, kRounds * (kRounds - 1) / 2 + kRounds * thread);
  }
  EXPECT_TRUE(sheet.matches());
}

/// Counts the packets that a reader would take with wrong data, of those whose halves are of two
/// stores in a row. Their data are small numbers, as flags are.
__global__ void count_wrong_halves(std::uint32_t* results) {
  __shared__ unsigned wrong;
  if (threadIdx.x == 0) wrong = 0;
  __syncthreads();
  const auto torn = [](auto first, auto second) {
    return device::bit_cast<decltype(first)>(
        ulonglong2{device::bit_cast<ulonglong2>(first).x, device::bit_cast<ulonglong2>(second).y});
  };
  auto* slots = device::as<device::Packet>(results) + 1 + 3 * threadIdx.x;
  for (std::uint32_t use = 2; use < 70'000; use += 97) {
    const std::uint32_t old_data = use % 5 + threadIdx.x % 8;
    const std::uint32_t data = threadIdx.x / 8;
    const auto flag = arch::PacketFlag::of(use, arch::kHalvedPackets);
    const arch::DensePacket dense[] = {
        arch::DensePacket::of({{old_data, old_data, old_data}},
                              arch::PacketFlag::of(use - 2, arch::kHalvedPackets)),
        arch::DensePacket::of({{data, ~data, data}}, flag)};
    device::store_packet(slots, {old_data, use - 1});
    device::store_packet(slots + 1, {data, use});
    if (!dense[1].has_flag(flag) || dense[1].data(flag)[1] != ~data) atomicAdd(&wrong, 1);
    for (const int first : {0, 1}) {
      slots[2] = torn(slots[first], slots[1 - first]);
      const device::Packet seen = device::load_packet(slots + 2);
      if (torn(dense[first], dense[1 - first]).has_flag(flag) ||
          (seen.flag == use && seen.data != data))
        atomicAdd(&wrong, 1);
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) results[0] = 1 + wrong;
}

RANK_TEST(Packets, WhoseHalvesArriveApartGiveNoWrongData) {
  const Memory memory = rank.device().allocate(4 * kKiB);
  count_wrong_halves<<<1, 64, 0, rank.stream().native()>>>(memory.span<std::uint32_t>().data());
  EXPECT_TRUE(all_equal(rank, memory.span<std::uint32_t>().subspan(0, 1), 1));
}

constexpr int kSenders = 4 * 64;

__global__ void signal_from_every_thread(GroupHandle group) {
  device::put_signal(device::Thread(), group, next(group), 5, kRelease);
}

__global__ void take_signals(GroupHandle group, int count, std::uint32_t* taken) {
  const int before = previous(group.rank, group.size);
  for (*taken = 0;
       count-- > 0 && device::wait_signal(device::Thread(), group, before, 5, kAcquire);)
    ++*taken;
}

RANK_TEST(Signals, FromManyThreadsAtOnceAreAllCounted) {
  Sheet sheet(rank, rank.group(), 1024);
  sheet.upload();
  signal_from_every_thread<<<kSenders / 64, 64, 0, rank.stream().native()>>>(sheet.handle().group);
  take_signals<<<1, 1, 0, rank.stream().native()>>>(sheet.handle().group, kSenders,
                                                    sheet.handle().local<std::uint32_t>());
  store(sheet.image(), DataType::uint32, 0, kSenders);
  EXPECT_TRUE(sheet.matches());
}

/// As a foreign kernel does it: by the table, and by base and stride.
__global__ void write_through_tables(std::byte* const* table, std::byte* base, std::size_t stride,
                                     int rank) {
  table[threadIdx.x][rank] = static_cast<std::byte>(rank);
  base[threadIdx.x * stride + kMaxGpuRanks + rank] = static_cast<std::byte>(rank);
}

RANK_TEST(Tables, ReachEveryRank) {
  Sheet sheet(rank, rank.group(), 256);
  sheet.upload();
  const PeerPointer data = sheet.handle().data;
  write_through_tables<<<1, rank.size(), 0, rank.stream().native()>>>(data.table, data.base,
                                                                      data.stride, rank.index());
  for (int peer = 0; peer < rank.size(); ++peer) {
    *sheet.image(peer) = *sheet.image(kMaxGpuRanks + peer) = static_cast<std::byte>(peer);
  }
  EXPECT_TRUE(sheet.matches());
}

__global__ void wait_in_vain(GroupHandle group, int peer) {
  static_cast<void>(device::wait_until(group, peer, [] { return false; }));
}

RANK_TEST(Waits, EndAtTheDeadlineAndNameThePeer) {
  Group group = rank.make_group();
  Sheet sheet(rank, group, 16);
  GroupHandle handle = sheet.handle().group;
  handle.timeout_ns = 50'000'000;
  if (rank.index() == 0)
    wait_in_vain<<<2, 64, 0, rank.stream().native()>>>(handle, rank.size() - 1);
  EXPECT_TRUE(blames(await_fault(group), ErrorCode::timeout, rank.size() - 1,
                     {"a user's kernel", "50 ms"}));
  rank.stream().synchronize();
  rank.meet();
}

__global__ void misuse(GroupHandle group, int peer, int channel) {
  if (peer == group.rank) {
    static_cast<void>(device::Barrier(device::Warp(), group, channel).arrive_and_wait(kAcquire));
  } else {
    device::put_signal(device::Warp(), group, peer, channel, kRelease);
  }
}

RANK_TEST(Waits, RefuseAPeerOrChannelOutOfRange) {
  const std::pair<int, int> mistakes[] = {{-1, 0}, {rank.size(), 0}, {0, kMaxChannels}};
  for (const auto& [peer, channel] : mistakes) {
    Group group = rank.make_group();
    Sheet sheet(rank, group, 16);
    if (rank.index() == 0)
      misuse<<<1, 32, 0, rank.stream().native()>>>(sheet.handle().group, peer, channel);
    const ErrorCode code = rank.index() == 0 ? ErrorCode::invalid_argument : ErrorCode::aborted;
    EXPECT_TRUE(is_error(await_fault(group), code, {"out of range"}));
    rank.meet();
  }
}

}  // namespace
}  // namespace symmem::test
