// What a rank's status page says of the call in progress, and the events of its trace.
#include <algorithm>
#include <cstring>
#include <thread>
#include <vector>

#include "harness/background.hpp"
#include "harness/errors.hpp"
#include "runtime/group.hpp"
#include "statistics/support.hpp"
#include "status/call.hpp"
#include "status/reader.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;
using status::Activity;
using status::now_ns;
using status::TraceEvent;

std::span<const std::byte> body_of(const Group& group) {
  return runtime::Group::of(group).recorder().page().body();
}

bool is_idle(const Group& group) {
  const Activity activity = status::read_activity(body_of(group));
  return activity.running.empty() && activity.awaited.empty();
}

/// Collective. All ranks but the first get stuck in `call`. Returns what this one then shows.
Activity while_stuck(Rank& rank, Group& group, const std::function<void()>& call) {
  const auto finish = [&] {
    call();
    group.synchronize(rank.stream());
  };
  Activity activity;
  if (rank.index() == 0) {
    rank.meet();
    finish();
    return activity;
  }
  Background caller(finish);
  EXPECT_TRUE(eventually(rank, [&] {
    activity = status::read_activity(body_of(group));
    return activity.awaited == std::vector{0} && activity.running.size() == 1 &&
           now_ns() - activity.running[0].began_ns > 50'000'000;
  }));
  // It must answer while the call is stuck, or the first rank never comes.
  EXPECT_EQ(std::ssize(group.statistics().waited_for), rank.size());
  rank.meet();
  caller.join();
  return activity;
}

RANK_TEST(StatusPage, ShowsAStuckCallAndWhomItWaitsFor) {
  Bench bench = new_bench(rank);
  Group& group = bench.group();
  const Case call{.algorithm = Algorithm::two_shot, .count = 1024};
  ASSERT_TRUE(bench.run(call));
  ASSERT_TRUE(eventually(rank, [&] { return is_idle(group); }));

  const std::int64_t start = now_ns();
  const Activity activity = while_stuck(rank, group, [&] { bench.issue(0); });
  for (const auto& [name, began_ns] : activity.running) {
    EXPECT_EQ(name.text, concat("all_reduce(1024 x float32, sum, ", bench.kernel(0), ")"));
    EXPECT_EQ(name.number, 2U);
    EXPECT_GE(began_ns, start - 1'000'000);
    EXPECT_GT(activity.waited_ns[0], 0);
  }
  EXPECT_TRUE(eventually(rank, [&] { return is_idle(group); }));
  const Activity idle = status::read_activity(body_of(group));
  EXPECT_EQ(idle.calls, 2U);
  EXPECT_EQ(idle.last.value_or(status::CallName{}).collective, "all_reduce");
}

RANK_TEST(StatusPage, ShowsAStuckSetUpCall) {
  Group group = rank.make_group();
  const Activity activity = while_stuck(rank, group, [&] { static_cast<void>(group.allocate(8)); });
  for (const status::RunningCall& running : activity.running) {
    EXPECT_EQ(running.call.collective, "set-up");
    EXPECT_TRUE(running.call.text.starts_with("allocate")) << running.call.text;
  }
  EXPECT_TRUE(is_idle(group));
}

RANK_TEST(StatusPage, TracesCallsAndWaitsOnTheHostsClock) {
  constexpr std::int64_t kSlackNs = 200'000;
  Bench bench = new_bench(rank, {{"SYMMEM_TRACE", "statistics-trace.json"}});
  const Case call{.count = 100};
  bench.prepare({&call, 1});
  std::uint64_t calls = 0;
  std::int64_t start = 0;
  ASSERT_TRUE(names_alone(rank, bench.group(), 1, [&] {
    ++calls;
    start = now_ns();
    bench.issue(0);
  }));
  const std::int64_t end = now_ns();
  const std::int64_t late_start = rank.gather(start)[1];

  runtime::Group::of(bench.group()).recorder().refresh();
  std::vector<TraceEvent> events = status::read_trace(body_of(bench.group())).events;
  std::erase_if(events, [&](const TraceEvent& event) { return event.call.number != calls; });
  ASSERT_FALSE(events.empty());
  const TraceEvent& whole = events.back();
  EXPECT_FALSE(whole.awaited);
  EXPECT_EQ(whole.call.kernel, bench.kernel(0));
  EXPECT_EQ(whole.bytes, 400U);
  EXPECT_GE(whole.begin_ns, start - kSlackNs);
  EXPECT_GE(whole.end_ns, late_start - kSlackNs);
  EXPECT_LE(whole.end_ns, end + kSlackNs);
  if (rank.index() == 1) return;
  const auto wait = std::ranges::find(events, 1, &TraceEvent::awaited);
  ASSERT_NE(wait, events.end());
  EXPECT_GE(wait->end_ns - wait->begin_ns, 2'500'000);
  EXPECT_GE(wait->begin_ns, whole.begin_ns - kSlackNs);
  EXPECT_LE(wait->end_ns, whole.end_ns);
}

void record(status::Recorder& recorder, const plan::Signature& signature, std::uint64_t bytes) {
  status::TimedCall call;
  call.begin(recorder, signature, bytes);
  call.finish();
}

TEST(StatusPage, ARingKeepsTheLatestEvents) {
  status::Recorder recorder(0, 1, 4);
  for (int bytes = 0; bytes < 10; ++bytes) {
    record(recorder, {.operation = plan::Operation::send}, bytes);
  }
  const status::TraceEvents all = status::read_trace(recorder.page().body());
  ASSERT_EQ(all.events.size(), 4U);
  EXPECT_EQ(all.events.front().bytes, 6U);
  EXPECT_EQ(all.dropped, 6U);
  EXPECT_EQ(all.next, 10U);
  const status::TraceEvents last = status::read_trace(recorder.page().body(), 9);
  ASSERT_EQ(last.events.size(), 1U);
  EXPECT_EQ(last.events.front().bytes, 9U);
  EXPECT_EQ(last.dropped, 0U);
}

TEST(StatusPage, UsersNamesPastTheLimitShareARow) {
  status::Recorder recorder(0, 1, 0);
  for (std::uint32_t number = 1; number <= 200; ++number) {
    ASSERT_TRUE(plan::claim_number(number, concat("mine ", number)));
    record(
        recorder,
        {.detail = plan::UserDetail{number}.pack(), .operation = plan::Operation::user_collective},
        1);
  }
  record(recorder, {.operation = plan::Operation::recv}, 2);
  const Counts counts = counts_of(recorder.statistics());
  EXPECT_EQ(counts.size(), 66U);
  EXPECT_EQ(counts.at("mine 64").first, 1U);
  EXPECT_EQ(counts.at("a user's collective").first, 136U);
  EXPECT_EQ(counts.at("recv").second, 2U);
}

TEST(StatusPage, OfAnotherVersionOrCutShortIsRefused) {
  status::Recorder recorder(0, 2, 1000);
  const std::span<std::byte> body = recorder.page().body();
  const auto reading = [&](std::size_t bytes) {
    return error_of([&] { return status::read_trace(body.first(bytes)); });
  };
  EXPECT_TRUE(is_error(reading(100), ErrorCode::invalid_argument, {"too short"}));
  EXPECT_TRUE(is_error(reading(body.size() / 2), ErrorCode::invalid_argument, {"too short"}));
  ++recorder.header().version;
  EXPECT_TRUE(is_error(reading(body.size()), ErrorCode::invalid_argument, {"version"}));
}

}  // namespace
}  // namespace symmem::test
