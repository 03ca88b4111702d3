// What only a machine with an NVSwitch, or with an IMEX channel, can show.

#include <algorithm>
#include <bit>
#include <string>

#include "device/raw_driver.hpp"

namespace symmem::test {
namespace {

constexpr std::size_t kCount = 1 << 16;

/// Collective. Empty if every rank has a GPU of its own, with multicast.
std::string obstacle_to_multicast(Rank& rank) {
  const Support support = rank.device().supports(Feature::multicast);
  if (std::ranges::count(rank.gather(support.available ? 1 : 0), 0) != 0) {
    return support ? "another rank has no multicast" : support.reason;
  }
  const bool own_gpus = rank.size() > 1 && rank.size() <= Device::count(DeviceKind::cuda);
  return own_gpus ? "" : "multicast needs two ranks or more, each with a GPU of its own";
}

/// Small whole numbers, whose sum is exact in whatever order the switch adds them.
Words whole_floats(int first_rank, int ranks) {
  std::vector<float> sums(kCount, 0);
  for (int rank = first_rank; rank < first_rank + ranks; ++rank) {
    const Words random = random_words(kCount, rank);
    for (std::size_t index = 0; index < kCount; ++index) {
      sums[index] += static_cast<float>(random[index] % 4096);
    }
  }
  Words words(kCount);
  std::ranges::transform(sums, words.begin(), std::bit_cast<std::uint32_t, float>);
  return words;
}

/// The buffer holds `whole_floats` of this rank.
void expect_switch_works(Rank& rank, const Buffer& buffer) {
  ASSERT_NE(buffer.handle().multicast, nullptr) << "SYMMEM_LOG=setup gives the reason";
  if (!kernels_run()) return;
  Group& group = rank.group();
  const Span<float> data = buffer.local<float>();
  group.all_reduce(data, data, {.algorithm = Algorithm::multicast, .stream = rank.stream()});
  group.synchronize(rank.stream());
  EXPECT_TRUE(fetch(rank, data.data(), kCount) == whole_floats(0, rank.size()));

  const std::size_t share = kCount / 128;
  store(rank, data.data() + rank.index() * share, random_words(share, rank.index()));
  group.all_gather(data.subspan(rank.index() * share, share), data.subspan(0, rank.size() * share),
                   {.algorithm = Algorithm::multicast, .stream = rank.stream()});
  group.synchronize(rank.stream());
  for (int peer = 0; peer < rank.size(); ++peer) {
    EXPECT_TRUE(fetch(rank, data.data() + peer * share, share) == random_words(share, peer));
  }
}

}  // namespace

RANK_TEST(Multicast, WorksOnAnAllocatedBuffer) {
  if (const std::string reason = obstacle_to_multicast(rank); !reason.empty())
    GTEST_SKIP() << reason;
  const Buffer buffer = rank.group().allocate(kCount * 4);
  EXPECT_TRUE(fetch(rank, buffer.local().data(), kCount) == Words(kCount, 0));
  store(rank, buffer.local().data(), whole_floats(rank.index(), 1));
  expect_switch_works(rank, buffer);
}

RANK_TEST(Multicast, WorksOnARangeOfMemoryInUse) {
  if (const std::string reason = obstacle_to_multicast(rank); !reason.empty())
    GTEST_SKIP() << reason;
  const Memory memory = rank.device().allocate(4096 + kCount * 4, MemoryKind::shareable);
  store(rank, memory.data(), random_words(1024, rank.index()));
  store(rank, at(memory, 4096), whole_floats(rank.index(), 1));
  expect_switch_works(rank, rank.group().rendezvous(at(memory, 4096), kCount * 4));
  EXPECT_TRUE(fetch(rank, memory.data(), 1024) == random_words(1024, rank.index()));
}

RANK_TEST(Multicast, ReachesOrdinaryMemoryOnlyOnceTheSameBitsAreGivenUp) {
  if (const std::string reason = obstacle_to_multicast(rank); !reason.empty())
    GTEST_SKIP() << reason;
  const Memory memory = rank.device().allocate(4 + kCount * 4);
  const Span<float> data = memory.span<float>().subspan(1);
  const std::size_t share = kCount / 128 - 1;
  const Span<float> shares = data.subspan(0, rank.size() * share);
  const Span<float> mine = data.subspan(rank.index() * share, share);
  const StreamView stream = rank.stream();
  constexpr Algorithm kMulticast = Algorithm::multicast;
  const Words sums = whole_floats(0, rank.size());
  const auto expect_sums = [&](Group& group, std::size_t count) {
    group.synchronize(stream);
    EXPECT_EQ(group.last_kernel(), "multicast");
    if (!kernels_run()) return;
    EXPECT_TRUE(fetch(rank, data.data(), count) == Words(sums.data(), sums.data() + count));
  };

  Group group = rank.make_group({}, {{"SYMMEM_SAME_BITS", "off"}});
  store(rank, data.data(), whole_floats(rank.index(), 1));
  group.all_reduce(data, data, {.algorithm = kMulticast, .stream = stream});
  expect_sums(group, kCount);
  store(rank, data.data(), whole_floats(rank.index(), 1));
  group.reduce_scatter(shares, mine, {.algorithm = kMulticast, .stream = stream});
  group.all_gather(mine, shares, {.algorithm = kMulticast, .stream = stream});
  expect_sums(group, shares.size());

  Group strict = rank.make_group({}, {{"SYMMEM_LOG", "off"}});
  rank.meet();
  EXPECT_TRUE(
      is_error(error_of([&] { strict.reduce_scatter(shares, mine, {.algorithm = kMulticast}); }),
               ErrorCode::unsupported, {"symmetric buffer", "SYMMEM_SAME_BITS"}));
}

RANK_TEST(Multicast, SumsForTheNormOnlyOnceTheSameBitsAreGivenUp) {
  if (const std::string reason = obstacle_to_multicast(rank); !reason.empty())
    GTEST_SKIP() << reason;
  constexpr std::size_t kHidden = 1024;
  const Memory memory = rank.device().allocate((2 * kCount + kHidden) * 4);
  const Span<float> residual = memory.span<float>().subspan(kCount, kCount);
  const Span<float> weight = memory.span<float>().subspan(2 * kCount);
  const auto run = [&](Group& group, Span<float> input) {
    store(rank, memory.data(), Words(2 * kCount + kHidden));
    store(rank, input.data(), whole_floats(rank.index(), 1));
    group.all_reduce_rms_norm({input, residual, weight, residual, input},
                              {.algorithm = Algorithm::multicast, .stream = rank.stream()});
    group.synchronize(rank.stream());
  };

  Group group = rank.make_group({}, {{"SYMMEM_SAME_BITS", "off"}});
  const Buffer buffer = group.allocate(kCount * 4);
  const Span<float> ordinary = memory.span<float>().subspan(0, kCount);
  for (const Span<float> input : {buffer.local<float>(), ordinary}) {
    run(group, input);
    EXPECT_EQ(group.last_kernel(), "multicast");
    if (!kernels_run()) continue;
    EXPECT_TRUE(fetch(rank, residual.data(), kCount) == whole_floats(0, rank.size()));
  }

  Group strict = rank.make_group({}, {{"SYMMEM_LOG", "off"}});
  rank.meet();
  EXPECT_TRUE(is_error(error_of([&] { run(strict, ordinary); }), ErrorCode::unsupported,
                       {"SYMMEM_SAME_BITS=off"}));
}

RANK_TEST(Multicast, RefusesAReduceScatterThatTheSwitchCannotDo) {
  if (const std::string reason = obstacle_to_multicast(rank); !reason.empty())
    GTEST_SKIP() << reason;
  const auto attempt = [&](std::size_t share, ReduceOp op, std::size_t rows) {
    Group group = rank.make_group({}, {{"SYMMEM_LOG", "off"}});
    const Buffer buffer = group.allocate(kCount * 4);
    const Span<float> data = buffer.local<float>();
    rank.meet();
    return error_of([&] {
      group.reduce_scatter(
          data.subspan(0, rank.size() * share), data.subspan(kCount / 2, share),
          {.op = op, .algorithm = Algorithm::multicast, .rows = rows, .stream = rank.stream()});
      group.synchronize(rank.stream());
    });
  };
  EXPECT_FALSE(attempt(8, ReduceOp::sum, 1));
  EXPECT_TRUE(is_error(attempt(9, ReduceOp::sum, 1), ErrorCode::unsupported, {"36 bytes"}));
  EXPECT_TRUE(is_error(attempt(8, ReduceOp::max, 1), ErrorCode::unsupported, {"not the max"}));
  EXPECT_TRUE(is_error(attempt(8, ReduceOp::sum, 2), ErrorCode::unsupported, {"one row"}));
}

// A switch has about 128 slots, so this runs out of them unless dropped buffers give theirs back.
RANK_TEST(Multicast, SlotsAreGivenBack) {
  if (const std::string reason = obstacle_to_multicast(rank); !reason.empty())
    GTEST_SKIP() << reason;
  for (int round = 0; round < 160; ++round) {
    ASSERT_NE(rank.group().allocate(4096).handle().multicast, nullptr) << "in round " << round;
    rank.device().synchronize();
  }
}

RANK_TEST(Fabric, CarriesABuffer) {
  SKIP_WITHOUT(Feature::fabric_handles);
  const Buffer buffer = rank.group().allocate(kCount * 4);
  CUmemGenericAllocationHandle handle = 0;
  CUmemAllocationProp properties{};
  raw_driver().cuMemRetainAllocationHandle(&handle, buffer.local().data());
  raw_driver().cuMemGetAllocationPropertiesFromHandle(&properties, handle);
  raw_driver().cuMemRelease(handle);
  EXPECT_NE(properties.requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC, 0U);
  expect_shared(rank, buffer, buffer.local().data());
  expect_reduces(rank, rank.group(), buffer);
}

}  // namespace symmem::test
