// The bodies of the multicast kernels, on any GPU: loops over the peers stand in for the switch.

#include <symmem/device/kernel.cuh>

#include "collectives/exchange/gpu/multicast.cuh"
#include "collectives/reduction/gpu/multicast.cuh"
#include "harness/errors.hpp"
#include "harness/suite.hpp"
#include "kernels/sheet.hpp"
#include "plan/partition.hpp"
#include "workload/random.hpp"
#include "workload/words.hpp"

namespace symmem::test {
namespace {

struct Loops {
  PeerPointer<std::byte> operand;
  int ranks;

  template <class T>
  [[nodiscard]] __device__ device::Vector load_sum(std::size_t offset) const {
    const PeerPointer vectors = (operand + offset).as<device::Vector>();
    device::Accumulator<T> sum(*vectors[0]);
    for (int rank = 1; rank < ranks; ++rank) sum.add(*vectors[rank]);
    return sum.result();
  }

  __device__ void store(std::size_t offset, device::Vector vector) const {
    for (int rank = 0; rank < ranks; ++rank)
      *(operand + offset).as<device::Vector>()[rank] = vector;
  }

  __device__ static void fence() { device::multimem::fence(); }
};

using Parameters = device::Multicast<Loops>;

constexpr std::size_t kHalf = 1 << 20;  // The multicast operand is in the first half.
constexpr std::size_t kStart = 48;

/// Calls `round(sheet, data, bytes, skew)`, which sets the inputs and launches, for many sizes.
template <class Round>
void for_many_sizes(Rank& rank, std::size_t most, const Round& round) {
  Sheet sheet(rank, rank.group(), 2 * kHalf);
  Data data(rank.size(), tame_values(suite_seed()));
  Random random(suite_seed());
  for (int index = 0; index < 16; ++index) {
    const std::size_t bytes = random.size(most / 16) * 16;
    sheet.poison();
    round(sheet, data, bytes, kHalf + 4 * random.below(std::size_t{4}));
    EXPECT_TRUE(sheet.matches()) << bytes << " bytes";
  }
}

void launch(Rank& rank, Sheet& sheet, void (*kernel)(Parameters), Range range, std::byte* local) {
  sheet.upload();
  const BufferHandle& buffer = sheet.handle();
  kernel<<<4, 128, 0, rank.stream().native()>>>(
      {buffer.group, {buffer.data + kStart, rank.size()}, range, local});
}

template <class T>
void check_all_reduce(Rank& rank, bool in_place) {
  constexpr DataType kType = kDataTypeOf<T>;
  for_many_sizes(rank, kHalf / 2,
                 [&](Sheet& sheet, Data& data, std::size_t bytes, std::size_t local) {
                   data.input(kType, rank.index()).copy(0, bytes / sizeof(T), sheet.image(kStart));
                   if (in_place) {
                     launch(rank, sheet, reduction::multicast_in_place<T, Loops>,
                            plan::Partition::balanced(bytes, rank.size())[rank.index()], nullptr);
                   } else {
                     launch(rank, sheet, reduction::multicast_one_shot<T, Loops>, {0, bytes},
                            sheet.data(local));
                   }
                   data.reduced(kType, ReduceOp::sum)
                       .copy(0, bytes / sizeof(T), sheet.image(in_place ? kStart : local));
                 });
}

RANK_TEST(MulticastBodies, AllReduceInPlace) {
  check_all_reduce<BFloat16>(rank, true);
  check_all_reduce<float>(rank, true);
}

RANK_TEST(MulticastBodies, AllReduceInOneShot) { check_all_reduce<Float16>(rank, false); }

RANK_TEST(MulticastBodies, AllGather) {
  for_many_sizes(
      rank, kHalf / 2 / rank.size(),
      [&](Sheet& sheet, Data& data, std::size_t bytes, std::size_t local) {
        data.input(DataType::float32, rank.index()).copy(0, bytes / 4, sheet.image(local));
        launch(rank, sheet, exchange::multicast_all_gather<Loops>, {rank.index() * bytes, bytes},
               sheet.data(local));
        for (int peer = 0; peer < rank.size(); ++peer) {
          data.input(DataType::float32, peer)
              .copy(0, bytes / 4, sheet.image(kStart + peer * bytes));
        }
      });
}

/// On rank 0, stalls until a peer has given up.
struct Stalling : Loops {
  GroupHandle group;

  template <class T>
  [[nodiscard]] __device__ device::Vector load_sum(std::size_t offset) const {
    if (group.rank == 0) {
      const std::uint32_t* aborted_rank = &group.internal.state->aborted_rank;
      detail::spin_until(
          [&] { return device::load_flag(aborted_rank, std::memory_order_relaxed) != 0; },
          [&](std::uint64_t waited_ns) { return waited_ns > group.timeout_ns; });
    }
    return Loops::load_sum<T>(offset);
  }
};

// The peers have arrived at the last barrier, so nothing else would hold rank 0 back.
RANK_TEST(MulticastBodies, ARankThatStallsPastAPeersDeadlineDoesNotFinish) {
  Group group = rank.make_group({}, {{"SYMMEM_LOG", "off"}});
  const Buffer buffer = group.allocate(kHalf);
  rank.fixture<Mailbox>();
  GroupHandle handle = buffer.handle().group;
  if (rank.index() == 1) handle.timeout_ns = 500'000'000;
  rank.meet();

  reduction::multicast_in_place<float, Stalling><<<1, 128, 0, rank.stream().native()>>>(
      {handle,
       {{buffer.handle().data, rank.size()}, handle},
       plan::Partition::balanced(kHalf, rank.size())[rank.index()],
       nullptr});
  EXPECT_TRUE(is_error(error_of([&] { group.synchronize(rank.stream()); }), ErrorCode::timeout));
  EXPECT_TRUE(all_equal(
      rank, Span<std::uint64_t>(&handle.internal.state->collectives.finished, 1, false), 0));
  rank.meet();
}

}  // namespace
}  // namespace symmem::test
