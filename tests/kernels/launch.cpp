// The host's side of a user's collective, on the substitute driver, where kernels do nothing.

#include <bit>
#include <chrono>
#include <cstdlib>
#include <string>
#include <type_traits>
#include <vector>

#include <symmem/collective.hpp>

#include "driver/substitute/nvidia/world.hpp"
#include "driver/substitute/world.hpp"
#include "harness/errors.hpp"
#include "harness/ranks.hpp"
#include "harness/suite.hpp"
#include "plan/signature.hpp"
#include "plan/user_names.hpp"

namespace symmem::test::launch {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;
constexpr int kBlocks = 4;

struct Members {
  GroupHandle group;
  Input input;
  float* output;
  unsigned count;
};

using Read = TypedSpanArgument<const float>;
using Written = TypedSpanArgument<float>;
template <class... Values>
constexpr bool kLaunches = detail::LaunchValues<Members, Values...>;

static_assert(kLaunches<Read, Written, unsigned>);
static_assert(!kLaunches<Read, Written>, "a missing value would be zero");
static_assert(!kLaunches<Read, Written, std::size_t>, "it would be narrowed");
static_assert(!kLaunches<Read, float*, unsigned>, "a pointer would escape the check for overlap");
static_assert(!kLaunches<Written, Written, unsigned>, "peers would read what the kernel writes");
static_assert(!kLaunches<Read, Read, unsigned>);
static_assert(std::is_same_v<decltype(Input() + 16), Input>);

AnyCollective make(const Group& group, std::string_view name,
                   substitute::KernelCode code = {.parameters = {sizeof(GroupHandle)}}) {
  return {group, name, [&] { return substitute::make_kernel(code); }, sizeof(GroupHandle)};
}

Group quiet_group(Rank& rank, Calls calls = Calls::all) {
  Group group = rank.make_group({.max_blocks = kBlocks, .calls = calls}, {{"SYMMEM_LOG", "off"}});
  rank.meet();
  return group;
}

/// What a kernel was given.
struct Given {
  GroupHandle group;
  std::vector<Operand> operands;

  [[nodiscard]] std::string call() const {
    return describe(std::bit_cast<plan::Signature>(group.internal.operation));
  }
};

Given run(Rank& rank, AnyCollective& collective, LaunchOptions options,
          const std::vector<SpanArgument>& spans = {}) {
  Given given;
  options.stream = rank.stream();
  collective.launch(options, spans, [&](std::span<const Operand> operands) -> GroupHandle& {
    given.operands.assign(operands.begin(), operands.end());
    return given.group;
  });
  return given;
}

RANK_TEST(UserCollective, GetsItsGroupDeadlineAndSignature) {
  Group group = quiet_group(rank);
  AnyCollective collective = make(group, "mine");
  const Memory memory = rank.device().allocate(4000);
  const Given given = run(
      rank, collective, {.timeout = std::chrono::seconds(3), .tag = 9, .blocks = 3, .threads = 64},
      {reads(memory.span<float>())});
  EXPECT_EQ(given.group.rank, rank.index());
  EXPECT_EQ(given.group.size, rank.size());
  EXPECT_EQ(given.group.timeout_ns, 3'000'000'000U);
  EXPECT_EQ(given.call(), "mine(1000 x float32, grid 3 x 64, tag 9)");
  EXPECT_EQ(run(rank, collective, {.count = 7}, {reads(memory.span<int>())}).call(),
            "mine(7 x int32, grid 1 x 64)");
  EXPECT_EQ(run(rank, collective, {}).call(), "mine(0 x uint8, grid 1 x 32)");
}

RANK_TEST(UserCollective, IsTheLastKernelUntilAnotherRuns) {
  Group group = quiet_group(rank);
  AnyCollective collective = make(group, "mine");
  EXPECT_EQ(group.last_kernel(), "");
  group.barrier({.stream = rank.stream()});
  run(rank, collective, {});
  EXPECT_EQ(group.last_kernel(), "mine");
  group.barrier({.stream = rank.stream()});
  EXPECT_EQ(group.last_kernel(), "flags");
}

RANK_TEST(UserCollective, RunsInTheRemoteDomainLikeAllThatMovesData) {
  Group group = quiet_group(rank);
  AnyCollective collective = make(group, "mine");
  const Memory memory = rank.device().allocate(4000);
  const Span<float> data = memory.span<float>();
  const StreamView stream = rank.stream();
  const int next = (rank.index() + 1) % rank.size();
  const auto is_remote = [&](const auto& call) {
    rank.meet();
    call();
    rank.meet();
    return substitute::last_launch().remote;
  };
  EXPECT_TRUE(is_remote([&] { run(rank, collective, {}); }));
  EXPECT_FALSE(is_remote([&] { group.barrier({.stream = stream}); }));
  EXPECT_TRUE(is_remote([&] { group.all_reduce(data, data, {.stream = stream}); }));
  EXPECT_FALSE(is_remote([&] { group.put_signal(next, {.stream = stream}); }));
  EXPECT_TRUE(is_remote([&] { group.send(data, next, {.stream = stream}); }));
}

RANK_TEST(UserCollective, TakesAGridThatEveryRankAllows) {
  Group group = quiet_group(rank);
  AnyCollective collective = make(group, "mine",
                                  {.parameters = {sizeof(GroupHandle)},
                                   .max_threads = rank.index() == 1 ? 200 : 1024,
                                   .static_shared_bytes = rank.index() == 0 ? 1024 : 0});
  constexpr int kShared = substitute::kMaxSharedBytes - 1024;
  EXPECT_EQ(collective.max_blocks(), kBlocks);
  EXPECT_EQ(collective.max_threads(), 192);
  EXPECT_EQ(collective.max_shared_bytes(), std::size_t{kShared});

  run(rank, collective, {.count = 1 << 20, .shared_bytes = kShared});
  rank.meet();
  const substitute::Launch last = substitute::last_launch();
  EXPECT_EQ(last, (substitute::Launch{last.kernel, kBlocks, 192, kShared, true}));
  rank.meet();
}

RANK_TEST(UserCollective, LocatesItsSpans) {
  Group group = quiet_group(rank);
  AnyCollective collective = make(group, "mine");
  const Buffer buffer = group.allocate(4000);
  const Memory memory = rank.device().allocate(4000);
  const Span<float> low = buffer.local<float>().subspan(10, 100);
  const Span<float> high = buffer.local<float>().subspan(110, 100);
  const auto in_place = [&](const std::vector<SpanArgument>& spans) {
    std::string answers;
    for (const Operand& operand : run(rank, collective, {}, spans).operands) {
      EXPECT_EQ(operand.data, spans[answers.size()].span.data);
      answers += operand.buffer != 0 ? 'y' : 'n';
    }
    return answers;
  };
  EXPECT_EQ(in_place({reads(low), writes(high), reads(low), reads(memory.span<int>())}), "yyyn");
  EXPECT_EQ(in_place({reads(low), reads(high), writes(low)}), "nyn");
  EXPECT_EQ(in_place({writes(low), reads(low.subspan(50))}), "nn");
  EXPECT_EQ(run(rank, collective, {}, {reads(high)}).operands[0].offset, 440U);
}

RANK_TEST(UserCollective, AMistakeInALaunchIsNamedAndFailsTheGroup) {
  const Memory memory = rank.device().allocate(4000);
  const Span<float> data = memory.span<float>();
  const auto refused = [&](const LaunchOptions& options, const std::vector<SpanArgument>& spans,
                           std::string_view phrase) {
    Group group = quiet_group(rank);
    AnyCollective collective = make(group, "mine");
    rank.meet();
    if (rank.index() == 0) {
      EXPECT_TRUE(is_error(error_of([&] { run(rank, collective, options, spans); }), kInvalid,
                           {"mine: ", phrase}));
    }
    EXPECT_TRUE(await_fault(group)) << phrase;
    EXPECT_TRUE(error_of([&] { run(rank, collective, {}); })) << phrase;
    rank.meet();
  };
  refused({.blocks = kBlocks + 1}, {}, "blocks is 5");
  refused({.blocks = -1}, {}, "blocks is -1");
  refused({.threads = 48}, {}, "threads is 48");
  refused({.threads = 1056}, {}, "threads is 1056");
  refused({.shared_bytes = std::size_t{1} << 32}, {}, "shared_bytes is 4294967296");
  refused({.count = std::size_t{1} << 40}, {}, "too large");
  refused({}, {reads(data), reads(Span<float>(nullptr, 1, false))}, "span 1 is a null pointer");
  refused({}, {reads(data.subspan(0, 9)), writes(data.subspan(1, 9))}, "partly overlaps span 0");
  refused({}, std::vector<SpanArgument>(kMaxSpans + 1, reads(data)), "17 spans");
}

RANK_TEST(UserCollective, AMistakeInSetUpFailsItOnAllRanksButNotTheGroup) {
  Group group = quiet_group(rank);
  const bool odd = rank.index() == 1;
  const ErrorCode code = odd ? kInvalid : ErrorCode::aborted;
  const auto named = [&](std::string_view name) {
    return error_of([&] { return make(group, name); });
  };
  const auto taking = [&](std::vector<std::size_t> parameters) {
    if (!odd) parameters = {sizeof(GroupHandle)};
    return error_of([&] { return make(group, "mine", {.parameters = parameters}); });
  };
  EXPECT_TRUE(is_error(named(odd ? "yours" : "mine"), ErrorCode::mismatch,
                       {"Collective(yours)", "Collective(mine)"}));
  for (const std::string& name : {std::string(), std::string("a\nb"), std::string(64, 'x')})
    EXPECT_TRUE(is_error(named(name), kInvalid, {"printable text"}));
  EXPECT_TRUE(is_error(taking({sizeof(GroupHandle), 4}), code, {"2 parameters"}));
  EXPECT_TRUE(is_error(taking({4000}), code, {"parameter has 4000 bytes"}));
  EXPECT_FALSE(named(std::string(63, 'x')));
}

RANK_TEST(UserCollective, NamesThatProposeTheSameNumberStayApart) {
  ASSERT_EQ(plan::propose_number("Aa", 0), plan::propose_number("BB", 0));
  Group group = quiet_group(rank);
  AnyCollective first = make(group, "Aa");
  AnyCollective second = make(group, "BB");
  EXPECT_TRUE(run(rank, first, {}).call().starts_with("Aa("));
  EXPECT_TRUE(run(rank, second, {}).call().starts_with("BB("));
}

RANK_TEST(UserCollective, IsUnsupportedInAGroupForMessages) {
  const Group group = quiet_group(rank, Calls::messages);
  EXPECT_TRUE(is_error(error_of([&] { return make(group, "mine"); }), ErrorCode::unsupported,
                       {"Collective(mine)", "only for messages"}));
}

TEST(UserCollectiveOnTheHost, IsUnsupported) {
  run_ranks({}, [](Rank& rank) {
    EXPECT_TRUE(is_error(error_of([&] { return make(rank.group(), "mine"); }),
                         ErrorCode::unsupported, {"needs a CUDA device"}));
  });
}

TEST(UserCollectiveOnTheHost, IsUnsupportedAcrossIslands) {
  run_ranks({.as = As::processes}, [](Rank& rank) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the process has one thread.
    ::setenv("SYMMEM_ISLAND", std::to_string(rank.index()).c_str(), 1);
    const Network network{rank.index(), rank.size(), rank.all_gather(), [](const MessageBatch&) {}};
    const Group group = Group::from_network(rank.device(), network);
    EXPECT_TRUE(is_error(error_of([&] { return make(group, "mine"); }), ErrorCode::unsupported,
                         {"across the network"}));
    rank.meet();
  });
}

}  // namespace
}  // namespace symmem::test::launch
