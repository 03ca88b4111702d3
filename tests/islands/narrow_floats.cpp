// fp16 and fp8 are rounded once on several islands, as they are on one.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include <symmem/arithmetic.hpp>
#include "harness/suite.hpp"
#include "islands/archipelago.hpp"
#include "islands/spanning_cases.hpp"

namespace symmem::test {
namespace {

std::vector<Case> wide_cases(Random& random, const Group& group, std::size_t count) {
  std::vector<Case> cases;
  while (cases.size() < count) {
    const Kind kind = random.one_in(20) ? Kind::all_reduce_rms_norm : random.pick(kReductions);
    const Case call = random_case(kind, random, group, 48 * kKiB);
    if (has_wide_partials(call)) cases.push_back(call);
  }
  return cases;
}

/// All ranks but the last on one island, so that the ranks are folded in their order.
Labels last_apart(int ranks) {
  Labels labels(ranks, 0);
  labels.back() = 1;
  return labels;
}

RANK_TEST(NarrowFloats, HaveOneIslandsBitsWhereTheOrderOfRanksIsTheSame) {
  Random random(suite_seed());
  for (const Labels& labels : {last_apart(rank.size()), layouts(rank.size()).back()}) {
    const Archipelago world(rank, labels);
    Bench bench(world.group, world.stream, 2 * kMiB);
    ASSERT_TRUE(bench.run(wide_cases(random, world.group, 60))) << testing::PrintToString(labels);
  }
}

// Sums of e4m3 are exact in fp32, so their order makes no difference.
RANK_TEST(NarrowFloats, HaveOneIslandsBitsOnEveryLayoutWhereSumsAreExact) {
  Random random(suite_seed());
  for (const Labels& labels : layouts(rank.size())) {
    const Archipelago world(rank, labels);
    std::vector<Case> cases = wide_cases(random, world.group, 120);
    std::erase_if(cases, [](const Case& call) {
      return call.type != DataType::float8_e4m3 || call.op == ReduceOp::prod;
    });
    ASSERT_FALSE(cases.empty());
    Bench bench(world.group, world.stream, 2 * kMiB);
    ASSERT_TRUE(bench.run(cases)) << testing::PrintToString(labels);
  }
}

RANK_TEST(NarrowFloats, GoInRoundsWhereTheirPartialResultsOutgrowTheScratch) {
  const Archipelago world(rank, layouts(rank.size())[1]);
  Bench bench(world.group, world.stream, 16 * kMiB);
  for (const Kind kind : kReductions) {
    const bool scatters = kind == Kind::reduce_scatter;
    const Case call{.kind = kind,
                    .type = DataType::float8_e4m3,
                    .op = ReduceOp::avg,
                    .algorithm = kind == Kind::reduce ? Algorithm::two_shot : Algorithm::one_shot,
                    .rows = scatters ? 7U : 1U,
                    .uneven = scatters,
                    .in_place = !scatters,
                    .seed = 3};
    ASSERT_TRUE(bench.run(sized(call, 5 * kMiB + 34, rank.size())));
  }
}

RANK_TEST(NarrowFloats, DoNotOverflowOnAnIslandIfTheResultFits) {
  const Memory memory = rank.device().allocate(4, MemoryKind::pinned_host);
  const auto values = memory.span<Float16>().subspan(0, 1);
  const auto expect = [&](Archipelago& world, ReduceOp op, double own, double wanted) {
    values.host()[0] =
        std::bit_cast<Float16>(static_cast<std::uint16_t>(encode(DataType::float16, own)));
    world.group.all_reduce(values, values, {.op = op, .stream = world.stream});
    world.group.synchronize(world.stream);
    EXPECT_EQ(decode(DataType::float16, std::bit_cast<std::uint16_t>(values.host()[0])), wanted);
  };
  Archipelago uneven(rank, last_apart(rank.size()));
  expect(uneven, ReduceOp::avg, 40'000, 40'000);

  // Two ranks of each island have a value that matters.
  Archipelago world(rank, halves(rank.size()));
  const auto of_rank = [&](double first_two, double last_two, double others) {
    if (rank.index() < 2) return first_two;
    return rank.index() >= rank.size() - 2 ? last_two : others;
  };
  expect(world, ReduceOp::sum, of_rank(40'000, -32'000, 0), 16'000);
  expect(world, ReduceOp::prod, of_rank(1024, 1.0 / 512, 1), 4);
}

}  // namespace
}  // namespace symmem::test
