// A kernel that passes a limit of the toolkit fails its group, and the report names the limit.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <symmem/collective.hpp>
#include <symmem/device/collective.cuh>

#include "harness/errors.hpp"
#include "harness/suite.hpp"

namespace symmem::test::misuse {
namespace {

using namespace device;

// A reduction that can be `avg` must be told how many ranks it divides by.
template <class Op>
constexpr bool kNeedsRanks = !requires { Reduction<float, Op>{Op{}}; };
static_assert(kNeedsRanks<ReduceOp> && kNeedsRanks<SumOrAverage> && !kNeedsRanks<Sum>);

struct Arguments {
  GroupHandle group;
  unsigned number;
};

/// Exchanges `number` items, in the first of `kPhases`.
template <int kMost, unsigned kPhases = 1>
__global__ void exchange_items(const __grid_constant__ Arguments p) {
  using Mail = Mailbox<std::uint32_t, kMost>;
  const auto fetch = [](unsigned /*item*/) { return typename Mail::Data{}; };
  run_packets(
      p.group, {p.number, p.number}, fetch,
      [](const Session& session, unsigned item, const auto& data) {
        Mail(session, item, 0, kPhases).send_all(data);
      },
      [&](const Session& session, unsigned item) {
        return Mail(session, item, 0, kPhases).receive(fetch(item), [](auto /*inputs*/) {});
      });
}

/// Tiles no bytes, in units of `number`.
__global__ void tile_by_units(const __grid_constant__ Arguments p) {
  run_collective(p.group, [&](const Session& session) {
    return for_each_tile<std::byte>(session, Input(), 0, [](auto, Range) {}, p.number);
  });
}

/// The logical block `number` returns false, although its wait has succeeded.
__global__ void refuse(const __grid_constant__ Arguments p) {
  run_collective(p.group, [&](const Session& session) {
    session.announce();
    return Block::all(session.check_signature()) && session.block() != p.number;
  });
}

constexpr int kBlocks = 2;

std::optional<Error> run(Rank& rank, void (*kernel)(Arguments), std::size_t number) {
  Group group = rank.make_group({}, {{"SYMMEM_LOG", "off"}});
  Collective collective(group, "misuse", kernel);
  rank.meet();
  std::optional<Error> error = error_of([&] {
    collective.launch({.stream = rank.stream(), .blocks = kBlocks, .threads = 256},
                      static_cast<unsigned>(number));
    group.synchronize(rank.stream());
  });
  rank.stream().synchronize();
  rank.meet();
  return error;
}

/// The code is not checked, since a rank that hears of the fault from a peer has another.
testing::AssertionResult names(const std::optional<Error>& error, std::string_view phrase) {
  return is_error(error, error ? error->code() : ErrorCode::invalid_argument, {phrase});
}

RANK_TEST(Misuse, PacketsFillTheirSlotsAndNoMore) {
  const std::size_t room = most_packet_items(rank.size(), sizeof(std::uint32_t));
  EXPECT_FALSE(run(rank, exchange_items<kMaxGpuRanks>, room));
  EXPECT_TRUE(names(run(rank, exchange_items<kMaxGpuRanks>, room + Warp::kSize),
                    "past the " + std::to_string(room) + " that the packet slots hold"));
  EXPECT_TRUE(names(run(rank, exchange_items<kMaxGpuRanks, 2>, room), "the packet slots hold"));
}

RANK_TEST(Misuse, AMailboxMustSuitTheGroup) {
  if (rank.size() < 3 || rank.size() > 4) GTEST_SKIP() << "it needs 3 or 4 ranks";
  EXPECT_FALSE(run(rank, exchange_items<4>, Warp::kSize));
  EXPECT_TRUE(names(run(rank, exchange_items<8>, Warp::kSize), "serves 5 to 8"));
  EXPECT_TRUE(names(run(rank, exchange_items<2>, Warp::kSize), "a Mailbox for 2 ranks"));
}

RANK_TEST(Misuse, ATilesUnitMustFitStaging) {
  const unsigned room = Tiling::largest_tile(kBlocks, {.inboxes = 0, .outbox = true});
  EXPECT_FALSE(run(rank, tile_by_units, room));
  for (const unsigned unit : {0U, room + 1})
    EXPECT_TRUE(names(run(rank, tile_by_units, unit), "from 1 to " + std::to_string(room)));
}

RANK_TEST(Misuse, WorkThatReturnsFalseIsNoSuccess) {
  EXPECT_FALSE(run(rank, refuse, kBlocks));
  for (const int block : {0, 1}) EXPECT_TRUE(names(run(rank, refuse, block), "returned false"));
}

}  // namespace
}  // namespace symmem::test::misuse
