// Named kernels, and groups that have only some of them.
#include <algorithm>
#include <limits>
#include <string_view>
#include <vector>

#include "conformance/conformance.hpp"
#include "workload/resources.hpp"

namespace symmem::test {
namespace {

using Names = std::vector<std::string_view>;

Names names_of(const std::vector<KernelInfo>& kernels) {
  Names names;
  for (const KernelInfo& kernel : kernels) names.push_back(kernel.name);
  return names;
}

// The other tests run what the group lists, so this is what keeps a kernel from dropping out.
RANK_TEST(Kernels, AreListedByName) {
  const Group& group = bench_of(rank).group();
  const auto expect = [&](std::string_view collective, const Names& on_host, const Names& on_gpu) {
    EXPECT_EQ(names_of(group.kernels(collective)), rank.on_gpu() ? on_gpu : on_host) << collective;
  };
  const Names host_two{"one_shot_staged", "one_shot_direct"};
  const Names host_four{"one_shot_staged", "two_shot_staged", "one_shot_direct", "two_shot_direct"};
  for (const char* name : {"reduce", "Broadcast"}) {
    expect(name, host_four, {"one_shot_ll", "two_shot_ll", "one_shot_bulk", "two_shot_bulk"});
  }
  for (const char* name : {"gather", "scatter", "ALL_TO_ALL"}) {
    expect(name, host_two, {"one_shot_ll", "one_shot_bulk"});
  }
  for (const char* name : {"all_reduce", "all_reduce_rms_norm"}) {
    expect(name, host_four,
           {"one_shot_ll", "two_shot_ll", "one_shot_bulk", "two_shot_bulk", "multicast"});
  }
  expect("reduce-scatter", host_two, {"one_shot_ll", "one_shot_bulk", "multicast"});
  expect("all_gather", host_two, {"one_shot_ll", "one_shot_bulk", "multicast", "copy_engine"});
  expect("all_to_all_uneven", {"one_shot_direct"}, {"one_shot_bulk"});
  expect("barrier", {"flags"}, {"flags"});
  expect("send_recv", {"ring"}, {"ring"});
}

RANK_TEST(Kernels, TheLastIsThatOfTheLastCollective) {
  Bench bench = make_bench(rank, rank.make_group());
  Group& group = bench.group();
  EXPECT_EQ(group.last_kernel(), "");

  ASSERT_TRUE(bench.run(std::array{Case{.count = 4}, Case{.kind = Kind::send_recv, .count = 4},
                                   Case{.kind = Kind::channel_barrier}}));
  EXPECT_EQ(group.last_kernel(), rank.on_gpu() ? "one_shot_ll" : "one_shot_staged");

  group.barrier({.stream = rank.stream(), .kernel = " Flags "});
  EXPECT_EQ(group.last_kernel(), "flags");
  group.synchronize(rank.stream());
}

RANK_TEST(Kernels, RunTheLargestCallThatTheyListAndNoLarger) {
  if (!rank.on_gpu()) GTEST_SKIP() << "only a GPU has kernels with a limit";
  Bench bench = make_bench(rank, rank.make_group({}, {{"SYMMEM_LOG", "off"}}), 16 * kMiB);
  std::vector<Case> largest;
  for (const Kind kind : kKinds) {
    for (const KernelInfo& kernel : kernels_for(kind, bench.group())) {
      if (kernel.max_bytes == std::numeric_limits<std::size_t>::max()) continue;
      Case call{.kind = kind, .type = DataType::uint8, .kernel = kernel.name};
      if (kind == Kind::all_reduce_rms_norm) {
        call.type = DataType::bfloat16;
        call.count = 384;  // Rows that fill their packets.
      }
      largest.push_back(sized(call, kernel.max_bytes, rank.size()));
    }
  }
  ASSERT_EQ(largest.size(), 13U);
  ASSERT_TRUE(bench.run(largest));

  for (Case call : largest) {
    ++(call.kind == Kind::all_reduce_rms_norm ? call.rows : call.count);
    bench.prepare({&call, 1});
    rank.meet();
    EXPECT_TRUE(is_error(error_of([&] { bench.issue(0); }), ErrorCode::unsupported,
                         {"too large", call.kernel, "one_shot_bulk"}))
        << to_string(call);
  }
  rank.stream().synchronize();
  rank.meet();
}

constexpr bool moves_messages(Kind kind) { return kind == Kind::send || kind == Kind::send_recv; }

/// The calls of the other kind are refused and leave the group healthy, and all the rest work.
void check_calls(Rank& rank, Group group, Calls calls) {
  Bench bench = make_bench(rank, std::move(group));
  std::vector<Case> served;
  for (const Case& call : every_call(bench.group(), 20 * kKiB, Placement::mixed)) {
    if (calls == Calls::messages ? !is_collective(call.kind) : !moves_messages(call.kind)) {
      served.push_back(call);
    } else if (call.kind != Kind::send) {  // In that pattern a rank may have no partner.
      bench.prepare({&call, 1});
      EXPECT_TRUE(is_error(error_of([&] { bench.issue(0); }), ErrorCode::unsupported,
                           {"only for", to_string(calls)}))
          << to_string(call);
    }
  }
  EXPECT_TRUE(bench.run(served));
  EXPECT_EQ(bench.group().kernels("all_reduce").empty(), calls == Calls::messages);
  EXPECT_EQ(bench.group().kernels("send").empty(), calls == Calls::collectives);
  rank.meet();
}

RANK_TEST(GroupsForOneKindOfCall, RefuseTheOtherAndSoDoTheirChildren) {
  for (const Calls calls : {Calls::collectives, Calls::messages}) {
    Group group = rank.make_group({.calls = calls}, {{"SYMMEM_LOG", "off"}});
    check_calls(rank, group, calls);
    check_calls(rank, group.split(0, -rank.index()), calls);
    group.abort();
    rank.meet();
    check_calls(rank, group.shrink(), calls);
  }
}

RANK_TEST(GroupsForOneKindOfCall, TakeLessMemory) {
  if (rank.on_gpu()) GTEST_SKIP() << "other programs may use the GPU; the driver suite counts it";
  const auto bytes_of = [&](Calls calls) {
    const std::size_t before = Resources::count(rank).device_bytes;
    const Group group = rank.make_group({.calls = calls});
    return Resources::count(rank).device_bytes - before;
  };
  const std::size_t all = bytes_of(Calls::all);
  EXPECT_LT(bytes_of(Calls::collectives), all);
  EXPECT_LT(bytes_of(Calls::messages), all);
}

}  // namespace
}  // namespace symmem::test
