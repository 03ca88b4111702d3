// The choice of a kernel, for every machine, with no GPU.
#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <limits>
#include <set>
#include <stdexcept>
#include <string_view>
#include <vector>

#include <symmem/limits.hpp>

#include "base/concat.hpp"
#include "collectives/list.hpp"
#include "harness/errors.hpp"
#include "plan/kernel_table.hpp"
#include "plan/ll_capacity.hpp"
#include "workload/random.hpp"

namespace symmem::test::kernel_choice {
namespace {

using plan::Backend;
using plan::KernelId;
using plan::KernelRow;
using plan::KernelTable;
using plan::Operation;
using plan::Sizes;
using plan::Target;

constexpr std::size_t kAnySize = std::numeric_limits<std::size_t>::max();

/// Every size of group on every topology, with the built-in thresholds.
std::vector<Target> every_target() {
  std::vector<Target> targets;
  const auto add = [&](Backend backend, Topology topology, int most_ranks) {
    for (int ranks = 1; ranks <= most_ranks; ++ranks) {
      targets.push_back({backend, ranks, plan::thresholds_for(topology, ranks, {})});
    }
  };
  add(Backend::host, Topology::host, kMaxHostRanks);
  for (const Topology topology : {Topology::shared_gpu, Topology::nvswitch, Topology::nvlink,
                                  Topology::pcie, Topology::host_memory})
    add(Backend::gpu, topology, kMaxGpuRanks);
  for (const int ranks : {2, 7, kMaxNetworkRanks}) {
    targets.push_back({Backend::islands, ranks, {32 * kKiB, 32 * kKiB, 0, 0}});
  }
  return targets;
}

const KernelTable& table_of(Operation operation) {
  for (const KernelTable* table : kernel_tables()) {
    for (const KernelRow& row : table->rows) {
      if (row.operation == operation) return *table;
    }
  }
  throw std::logic_error("no table has the operation");
}

std::string_view chosen(const Target& target, Operation operation, Sizes sizes,
                        Algorithm algorithm = Algorithm::automatic, std::string_view name = {}) {
  return to_string(select_kernel(table_of(operation), target, {operation, algorithm, sizes}, name));
}

// Thresholds of the tests' own, so that tuning the built-in ones changes nothing here.
constexpr plan::Thresholds kLimits{
    .one_shot = 4096, .one_shot_norm = 8192, .one_shot_packets = 1024, .sliced_packets = 16384};
constexpr Target kGpus{Backend::gpu, 4, kLimits};
constexpr Target kHosts{Backend::host, 4, kLimits};
constexpr Target kIslands{Backend::islands, 4, kLimits};

TEST(KernelChoice, OfAWholeMessageChangesAtEachThreshold) {
  for (const Operation operation :
       {Operation::all_reduce, Operation::reduce, Operation::broadcast}) {
    const auto expect = [&](std::size_t bytes, std::string_view gpu, std::string_view host,
                            std::string_view islands) {
      SCOPED_TRACE(concat(operation, " of ", bytes));
      EXPECT_EQ(chosen(kGpus, operation, {bytes}), gpu);
      EXPECT_EQ(chosen(kHosts, operation, {bytes}), host);
      EXPECT_EQ(chosen(kIslands, operation, {bytes}), islands);
    };
    expect(0, "one_shot_ll", "one_shot_staged", "one_shot_sliced");
    expect(1024, "one_shot_ll", "one_shot_staged", "one_shot_sliced");
    expect(1025, "one_shot_bulk", "one_shot_direct", "one_shot_sliced");
    expect(4096, "one_shot_bulk", "one_shot_direct", "one_shot_sliced");
    expect(4097, "two_shot_ll", "two_shot_staged", "two_shot_sliced");
    expect(16384, "two_shot_ll", "two_shot_staged", "two_shot_sliced");
    expect(16385, "two_shot_bulk", "two_shot_direct", "two_shot_sliced");
  }
}

TEST(KernelChoice, OfSharesGoesTwiceAsFarAsATwoShotOnAGpuAndCountsOneShareOnTheHost) {
  for (const Operation operation : {Operation::reduce_scatter, Operation::all_gather,
                                    Operation::gather, Operation::scatter, Operation::all_to_all}) {
    SCOPED_TRACE(concat(operation));
    EXPECT_EQ(chosen(kGpus, operation, {8192}), "one_shot_ll");
    EXPECT_EQ(chosen(kGpus, operation, {8193}), "one_shot_bulk");
    EXPECT_EQ(chosen(kHosts, operation, {1024}), "one_shot_staged");
    EXPECT_EQ(chosen(kHosts, operation, {1025}), "one_shot_direct");
  }
  EXPECT_EQ(chosen(kGpus, Operation::reduce_scatter, {1024, 8}), "one_shot_ll");
  EXPECT_EQ(chosen(kGpus, Operation::reduce_scatter, {1024, 9}), "one_shot_bulk");
  // Few bytes, but each row is padded.
  EXPECT_EQ(chosen(kGpus, Operation::reduce_scatter, {1, 4096}), "one_shot_bulk");
}

TEST(KernelChoice, OfTheNormTakesPacketsWhereTheAllReduceDoesAndHasItsOwnThresholdPastThem) {
  const auto norm = [](const Target& target, Sizes sizes) {
    return chosen(target, Operation::all_reduce_rms_norm, sizes);
  };
  EXPECT_EQ(norm(kGpus, {1024}), "one_shot_ll");
  EXPECT_EQ(norm(kGpus, {384, 2}), "one_shot_ll");
  EXPECT_EQ(norm(kGpus, {2, 3}), "one_shot_bulk");  // Each row is padded to 384 bytes.
  EXPECT_EQ(norm(kGpus, {3840, 4}), "two_shot_ll");
  EXPECT_EQ(norm(kGpus, {3840, 5}), "two_shot_bulk");

  Target all_packets = kGpus;
  all_packets.thresholds.sliced_packets = kAnySize;
  EXPECT_EQ(norm(all_packets, {3 * kKiB, 96}), "two_shot_ll");
  EXPECT_EQ(norm(all_packets, {3 * kKiB, 97}), "two_shot_bulk");

  Target no_packets = kGpus;
  no_packets.thresholds.one_shot_packets = no_packets.thresholds.sliced_packets = 0;
  EXPECT_EQ(norm(no_packets, {4096, 2}), "one_shot_bulk");
  EXPECT_EQ(norm(no_packets, {4097, 2}), "two_shot_bulk");
  EXPECT_EQ(norm(kHosts, {4096, 2}), "one_shot_direct");
  EXPECT_EQ(norm(kHosts, {4097, 2}), "two_shot_staged");
}

TEST(KernelChoice, IsMulticastOnlyForBulkSumsOfFloatsOnFourRanksThatGaveUpTheSameBits) {
  Target target = kGpus;
  target.multicast = true;
  const plan::Query sum{
      Operation::all_reduce, Algorithm::automatic, {16385}, DataType::bfloat16, ReduceOp::sum};
  const auto with = [&](const auto& change) {
    Target group = target;
    plan::Query call = sum;
    change(group, call);
    return to_string(select_kernel(table_of(call.operation), group, call));
  };
  for (const DataType type : kAllDataTypes) {
    const bool adds = !is_integer(type) && (size_of(type) == 2 || size_of(type) == 4);
    EXPECT_EQ(with([&](auto&, auto& call) { call.type = type; }),
              adds ? "multicast" : "two_shot_bulk");
  }
  EXPECT_EQ(with([](auto& group, auto&) { group.multicast = false; }), "two_shot_bulk");
  EXPECT_EQ(with([](auto& group, auto&) { group.ranks = 3; }), "two_shot_bulk");
  EXPECT_EQ(with([](auto&, auto& call) { call.sizes = {16384}; }), "two_shot_ll");
  EXPECT_EQ(with([](auto&, auto& call) { call.op = ReduceOp::avg; }), "two_shot_bulk");
  EXPECT_EQ(with([](auto&, auto& call) { call.algorithm = Algorithm::two_shot; }), "two_shot_bulk");
  EXPECT_EQ(with([](auto&, auto& call) { call.operation = Operation::reduce; }), "two_shot_bulk");
  EXPECT_EQ(with([](auto&, auto& call) { call.operation = Operation::reduce_scatter; }),
            "one_shot_bulk");
}

TEST(KernelChoice, OfTheNormIsMulticastInPlaceOfATwoShotInBulk) {
  Target target = kGpus;
  const auto norm = [&](Sizes sizes, Algorithm algorithm = Algorithm::automatic) {
    constexpr Operation kNorm = Operation::all_reduce_rms_norm;
    return to_string(
        select_kernel(table_of(kNorm), target, {kNorm, algorithm, sizes, DataType::float16}));
  };
  const Sizes large{16 * kKiB, 256};
  EXPECT_EQ(norm(large), "two_shot_bulk");
  target.multicast = true;
  EXPECT_EQ(norm(large), "multicast");
  EXPECT_EQ(norm(large, Algorithm::two_shot), "two_shot_bulk");
  EXPECT_EQ(norm({1024}), "one_shot_ll");
  EXPECT_EQ(norm({1024}, Algorithm::multicast), "multicast");
  target.thresholds.one_shot_norm = 4 * kMiB;
  EXPECT_EQ(norm(large), "one_shot_bulk");
  target.thresholds = kGpus.thresholds;
  target.ranks = 3;
  EXPECT_EQ(norm(large), "two_shot_bulk");
}

TEST(KernelChoice, FollowsANameAsPeopleTypeIt) {
  const auto force = [](std::string_view name) {
    return chosen(kGpus, Operation::all_reduce, {8}, Algorithm::automatic, name);
  };
  EXPECT_EQ(force("Two-Shot-BULK"), "two_shot_bulk");
  EXPECT_EQ(force("multicast"), "multicast");
  EXPECT_EQ(force("automatic"), force(""));
  EXPECT_TRUE(is_error(error_of([&] { return force(" "); }), ErrorCode::invalid_argument,
                       {"one_shot_ll, two_shot_ll, one_shot_bulk, two_shot_bulk, multicast"}));
  EXPECT_TRUE(is_error(error_of([&] { return force("copy_engine"); }), ErrorCode::unsupported,
                       {"no copy_engine kernel on a GPU", "two_shot_ll"}));
}

TEST(KernelChoice, SaysWhichKernelsHaveRoom) {
  const auto force = [] {
    return chosen(kGpus, Operation::reduce, {1024 * kMiB}, Algorithm::automatic, "one_shot_ll");
  };
  EXPECT_TRUE(is_error(error_of(force), ErrorCode::unsupported,
                       {"too large", "use one of one_shot_bulk, two_shot_bulk"}));
}

TEST(KernelChoice, ListsTheExactLimitOfEachKernel) {
  for (int ranks = 1; ranks <= kMaxGpuRanks; ++ranks) {
    const Target target{Backend::gpu, ranks, kLimits};
    for (const Operation operation : {Operation::all_reduce, Operation::all_gather}) {
      const auto shares = static_cast<std::size_t>(operation == Operation::all_gather ? ranks : 1);
      for (const KernelInfo& kernel : list_kernels(table_of(operation).row(operation), target)) {
        SCOPED_TRACE(concat(operation, ", ", kernel.name, ", ", ranks, " ranks"));
        const auto force = [&](std::size_t piece) {
          return error_of(
              [&] { return chosen(target, operation, {piece}, kernel.algorithm, kernel.name); });
        };
        ASSERT_EQ(kernel.max_bytes != kAnySize, kernel.name.ends_with("_ll"));
        if (kernel.max_bytes == kAnySize) {
          EXPECT_FALSE(force(std::size_t{1} << 42));
        } else {
          EXPECT_FALSE(force(kernel.max_bytes / shares));
          EXPECT_TRUE(is_error(force(kernel.max_bytes / shares + 1), ErrorCode::unsupported));
        }
      }
    }
  }
}

/// The choice is one of the row's kernels, of the algorithm asked for, and has room.
testing::AssertionResult is_sound(const KernelTable& table, const Target& target,
                                  const plan::Query& query, std::set<KernelId>& seen) {
  const KernelId kernel = select_kernel(table, target, query);
  seen.insert(kernel);
  const bool two_shot = algorithm_of(kernel) == Algorithm::two_shot;
  const auto ranks = static_cast<std::size_t>(target.ranks);
  const std::size_t slice = two_shot ? divide_up(query.sizes.piece, ranks) : query.sizes.piece;
  const bool fits =
      !is_ll(kernel) || plan::ll_fits(target.ranks, slice, query.sizes.rows, two_shot);
  const bool obeys = query.algorithm == Algorithm::automatic
                         ? two_shot || algorithm_of(kernel) == Algorithm::one_shot
                         : algorithm_of(kernel) == query.algorithm;
  if (fits && obeys && table.row(query.operation).on(target.backend).contains(kernel) &&
      select_kernel(table, target, query, to_string(kernel)) == kernel) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << concat(
             query.operation, " of ", query.sizes.rows, " x ", query.sizes.piece, " bytes, ",
             query.algorithm, ", ", target.ranks, " ranks, ", target.thresholds, ": ", kernel);
}

/// A call of any size, with an algorithm that the row has on this back end or with none.
plan::Query random_query(Random& random, const KernelRow& row, Backend backend) {
  const Algorithm algorithm =
      random.pick(std::array{Algorithm::automatic, Algorithm::one_shot, Algorithm::two_shot,
                             Algorithm::multicast, Algorithm::copy_engine});
  const bool has_rows = row.operation == Operation::reduce_scatter && random.one_in(2);
  return {row.operation, row.on(backend).offers(algorithm) ? algorithm : Algorithm::automatic,
          has_rows ? Sizes{random.size(kMiB), 1 + random.size(kMiB)}
                   : Sizes{random.size(std::size_t{1} << 43)}};
}

void check_random_calls(const KernelTable& table, const KernelRow& row) {
  Random random(1, row.operation);
  const auto limit = [&] { return random.one_in(3) ? kAnySize : random.size(64 * kMiB); };
  std::set<KernelId> seen;
  std::set<KernelId> listed;
  for (Target target : every_target()) {
    for (const KernelId kernel : row.on(target.backend).members()) listed.insert(kernel);
    for (int trial = 0; trial < 60; ++trial) {
      if (trial >= 40) target.thresholds = {limit(), limit(), limit(), limit()};
      ASSERT_TRUE(is_sound(table, target, random_query(random, row, target.backend), seen));
    }
  }
  EXPECT_EQ(seen, listed) << to_string(row.operation);
}

TEST(KernelChoice, CanAlwaysRunTheCallAndReachesEveryKernel) {
  for (const KernelTable* table : kernel_tables()) {
    for (const KernelRow& row : table->rows) check_random_calls(*table, row);
  }
}

}  // namespace
}  // namespace symmem::test::kernel_choice
