// `CaptureScope` through the public API, on the substitute driver. Its kernels do nothing.
#include <array>
#include <functional>
#include <thread>
#include <vector>

#include <symmem/symmem.hpp>

#include "driver/graph.hpp"
#include "driver/two_gpus.hpp"
#include "harness/errors.hpp"

namespace symmem::test {
namespace {

using substitute::Graph;

constexpr std::size_t kCount = 4096;

struct Rank {
  explicit Rank(Group& joined) : group(joined) {}

  Graph capture(const std::function<void()>& calls) const {
    return substitute::capture(stream, calls);
  }

  void all_reduce(std::string_view kernel = "two_shot_bulk") {
    group.all_reduce(input, output, {.stream = stream, .kernel = kernel});
  }

  /// Collective. The report of a scope around one graph.
  CaptureReport report_of(const std::function<void()>& calls) const {
    CaptureScope scope(group);
    const Graph graph = capture(calls);
    return scope.end();
  }

  Group& group;
  Stream stream = group.device().create_stream();
  Memory memory = group.device().allocate(2 * kCount * sizeof(float));
  Span<float> input = memory.span<float>().subspan(0, kCount);
  Span<float> output = memory.span<float>().subspan(kCount);
};

void on_two_ranks(const std::function<void(Rank&)>& body) {
  on_two_gpus([&](Group& group) {
    Rank rank(group);
    body(rank);
  });
}

TEST(CaptureScope, SharesWhatABulkKernelCouldUseInPlace) {
  on_two_ranks([](Rank& rank) {
    const Buffer buffer = rank.group.allocate(kCount * sizeof(float));
    const auto shared = [&](Span<float> input, Span<float> output, std::string_view kernel) {
      const CaptureReport report = rank.report_of(
          [&] { rank.group.all_reduce(input, output, {.stream = rank.stream, .kernel = kernel}); });
      EXPECT_EQ(report.staged, 0U) << report.reason;
      return report.shared;
    };
    EXPECT_EQ(shared(rank.input, rank.output, "one_shot_bulk"), 1U) << "no peer writes to it";
    EXPECT_EQ(shared(rank.input, rank.input, "two_shot_bulk"), 2U);
    EXPECT_EQ(shared(rank.input, rank.input, "one_shot_bulk"), 0U) << "it overwrites its input";
    EXPECT_EQ(shared(buffer.local<float>(), rank.output, "two_shot_bulk"), 1U);
    EXPECT_EQ(shared(rank.input, rank.output, "one_shot_ll"), 0U);
  });
}

TEST(CaptureScope, MapsNoOutputThatPeersLeaveAlone) {
  on_two_ranks([](Rank& rank) {
    const CaptureReport report = rank.report_of([&] {
      rank.group.reduce_scatter(rank.input, rank.output.subspan(0, kCount / 2),
                                {.stream = rank.stream, .kernel = "one_shot_bulk"});
      rank.group.reduce(rank.input, rank.output, 0,
                        {.stream = rank.stream, .kernel = "two_shot_bulk"});
    });
    EXPECT_EQ(report.shared, 2U);
    EXPECT_EQ(report.staged, 0U);
  });
}

TEST(CaptureScope, RefusesAHeapThatWrapsOrComesTooLate) {
  on_two_ranks([](Rank& rank) {
    CaptureScope scope(rank.group);
    const auto add = [&](std::size_t bytes) {
      return error_of([&] { scope.add_heap(rank.input.data(), bytes); });
    };
    EXPECT_TRUE(is_error(add(~std::size_t{0}), ErrorCode::invalid_argument, {"address space"}));
    scope.end();
    EXPECT_TRUE(is_error(add(1), ErrorCode::invalid_argument, {"ended already"}));
  });
}

TEST(CaptureScope, NumbersOperandsAlikeOnARootAndElsewhere) {
  on_two_ranks([](Rank& rank) {
    const CopyOptions options{.stream = rank.stream, .kernel = "one_shot_bulk"};
    const CaptureReport report = rank.report_of([&] {
      rank.group.gather(rank.input.subspan(0, kCount / 2), rank.output, 0, options);
      rank.group.all_to_all(rank.input, rank.output, options);
      rank.group.all_to_all(rank.input, rank.input, options);  // Always staged.
    });
    EXPECT_EQ(report.shared, 3U);
    EXPECT_EQ(report.staged, 0U);
  });
}

TEST(CaptureScope, LeavesOutEagerCallsAndCapturesOutsideIt) {
  on_two_ranks([](Rank& rank) {
    const Graph before = rank.capture([&] { rank.all_reduce(); });
    CaptureScope scope(rank.group);
    rank.all_reduce();
    EXPECT_EQ(scope.end().shared, 0U);
    const Graph after = rank.capture([&] { rank.all_reduce(); });
    EXPECT_EQ(rank.report_of([] {}).shared, 0U);
    EXPECT_TRUE(is_error(error_of([&] { return scope.end(); }), ErrorCode::invalid_argument,
                         {"ended already"}));
  });
}

TEST(CaptureScope, NestsOnAnyRankAndEndsWithTheOutermost) {
  on_two_ranks([](Rank& rank) {
    CaptureScope outer(rank.group);
    std::optional<CaptureScope> inner;
    if (rank.group.rank() == 0) inner.emplace(rank.group);
    const Graph first = rank.capture([&] { rank.all_reduce(); });
    EXPECT_EQ(inner ? inner->end().shared : 0, 0U);
    static_cast<void>(CaptureScope(rank.group));  // An inner one that is dropped.
    const Graph second = rank.capture([&] { rank.all_reduce(); });
    EXPECT_EQ(outer.end().shared, 4U);
  });
}

TEST(CaptureScope, OfASecondThreadIsRefusedUntilTheFirstHasEnded) {
  on_two_ranks([](Rank& rank) {
    const auto in_another_thread = [&] {
      std::optional<Error> error;
      std::jthread([&] {
        error = error_of([&] { return CaptureScope(rank.group).end(); });
      }).join();
      return error;
    };
    CaptureScope first(rank.group);
    EXPECT_TRUE(is_error(in_another_thread(), ErrorCode::invalid_argument, {"another thread"}));
    first.end();
    EXPECT_FALSE(in_another_thread());
  });
}

TEST(CaptureScope, InsideACaptureIsRefused) {
  on_two_ranks([](Rank& rank) {
    const Graph graph = rank.capture([&] {
      CaptureScope scope(rank.group);
      rank.all_reduce();
      EXPECT_TRUE(is_error(error_of([&] { return scope.end(); }), ErrorCode::invalid_argument,
                           {"must go around"}));
    });
    EXPECT_EQ(rank.report_of([&] { rank.all_reduce(); }).shared, 2U);
  });
}

TEST(CaptureScope, ThatIsDroppedLeavesTheGroupUsable) {
  on_two_ranks([](Rank& rank) {
    for (const bool by_all : {true, false}) {
      CaptureScope scope(rank.group);
      const Graph graph = rank.capture([&] { rank.all_reduce(); });
      if (by_all || rank.group.rank() == 0) continue;
      EXPECT_TRUE(blames(error_of([&] { return scope.end(); }), ErrorCode::aborted, 0,
                         {"without ending it"}));
    }
    EXPECT_EQ(rank.report_of([&] { rank.all_reduce(); }).shared, 2U);
  });
}

TEST(CaptureScope, ThatIsDroppedFailsTheGroupIfAPeerStaysAway) {
  on_two_ranks([](Rank& rank) {
    CaptureScope scope(rank.group);
    if (rank.group.rank() == 0) return;
    EXPECT_TRUE(blames(await_fault(rank.group, std::chrono::seconds(30)), ErrorCode::aborted, 0,
                       {"left without being ended"}));
    EXPECT_TRUE(is_error(error_of([&] { return scope.end(); }), ErrorCode::aborted));
  });
}

TEST(CaptureScope, RecoversFromOneThatOnlyOneRankEnded) {
  on_two_ranks([](Rank& rank) {
    const auto first_call = [&] {
      if (rank.group.rank() == 0) {
        CaptureScope(rank.group).end();
      } else {
        static_cast<void>(rank.group.allocate(kCount));
      }
    };
    EXPECT_TRUE(is_error(error_of(first_call), ErrorCode::mismatch, {"capture scope"}));
    EXPECT_EQ(rank.report_of([&] { rank.all_reduce(); }).staged, 2U);
    EXPECT_EQ(rank.report_of([&] { rank.all_reduce(); }).shared, 2U);
  });
}

TEST(CaptureScope, DoesNothingOnTheHost) {
  const std::vector<Group> groups = Group::for_threads(std::array{Device::cpu(), Device::cpu()});
  EXPECT_EQ(CaptureScope(groups[0]).end().shared, 0U);  // It does not wait for the other rank.
  static_cast<void>(CaptureScope(groups[0]));
  EXPECT_FALSE(groups[0].status());
}

TEST(CaptureScope, ARoutersGraphSharesItsRowsAndKeepsItsRoute) {
  on_two_ranks([](Rank& rank) {
    Router router(
        rank.group,
        {.experts = 4, .top_k = 2, .hidden = 64, .max_tokens = 4, .type = DataType::float32});
    const Memory ids = rank.group.device().allocate(8 * sizeof(std::int32_t));
    const Span<float> tokens = rank.input.subspan(0, 256);
    const auto next_storage = [&] {
      return router.route(ids.span<std::int32_t>()).counts().data();
    };
    const std::int32_t* storage = next_storage();

    CaptureScope scope(rank.group);
    Graph graph = rank.capture([&] {
      Route route = router.route(ids.span<std::int32_t>());
      EXPECT_EQ(route.counts().data(), storage);
      router.dispatch(route, {tokens, rank.output}, {.stream = rank.stream});
      router.combine(route, {rank.output, tokens}, {.stream = rank.stream});
    });
    EXPECT_EQ(scope.end().shared, 2U);
    EXPECT_NE(next_storage(), storage);
    graph.reset();
    EXPECT_EQ(next_storage(), storage);

    router.set_map(std::vector<std::vector<int>>{{3, 1}, {0, 2}}, {rank.stream});
    router.set_map(std::vector<std::vector<int>>{{0, 1}, {3, 2}}, {rank.stream});
  });
}

}  // namespace
}  // namespace symmem::test
