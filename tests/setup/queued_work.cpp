// What set-up does for an engine that queues its calls, checked without a GPU.
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "bootstrap/call_order.hpp"
#include "runtime/group.hpp"
#include "setup/support.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;
using bootstrap::CallOrder;

/// The mismatch, if any, that rank 0's `allocate` finds when rank 1 has queued a barrier and rank 0
/// has not.
std::optional<bootstrap::Fault> verdict(bool waiter_replays, bool peer_replays, bool peer_sets_up) {
  const auto control = bootstrap::Control::create(2);
  CallOrder waiter(*control, 0);
  CallOrder peer(*control, 1);
  peer.note_collective({.operation = plan::Operation::barrier});
  peer.publish(/*may_replay=*/false);  // A call is counted before it is known to be captured.
  peer.publish(peer_replays);
  waiter.publish(waiter_replays);
  std::optional<CallOrder::SetUpCall> call;
  if (peer_sets_up) call.emplace(peer);

  const RankNames names;
  CallOrder::Check check(waiter, "allocate", names);
  for (int tick = 0; tick < 25; ++tick) {
    if (auto fault = check.mismatch_with(bootstrap::RankSet().set(1))) return fault;
    std::this_thread::sleep_for(bootstrap::kTick);
  }
  return std::nullopt;
}

TEST(QueuedWork, IsAMismatchUnlessARankMayReplayOrHasCome) {
  const std::optional<bootstrap::Fault> fault = verdict(false, false, false);
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->message, "allocate, before call 1: rank 1 went on to call 1, barrier");
  EXPECT_FALSE(verdict(true, false, false));
  EXPECT_FALSE(verdict(false, true, false));
  EXPECT_FALSE(verdict(false, false, true));
}

TEST(QueuedWork, IsReleasedByASetUpCallThatThrowsTheFault) {
  const Memory memory = Device::cpu().allocate(64, MemoryKind::shareable);
  const std::vector<std::function<void(Group&)>> calls{
      [](Group& group) { (void)group.allocate(64); },
      [&](Group& group) { (void)group.rendezvous(memory.data(), 64); },
      [](Group& group) { (void)group.split(0, 0); }};
  for (const auto& call : calls) {
    std::vector<Group> ranks = Group::for_threads(std::vector(2, Device::cpu()));
    ranks.pop_back();
    const backend::Hold& hold = *runtime::Group::of(ranks[0]).engine().hold();
    EXPECT_FALSE(hold.is_released());
    EXPECT_TRUE(blames(error_of([&] { call(ranks[0]); }), ErrorCode::peer_lost, 1));
    EXPECT_TRUE(hold.is_released());
  }
}

}  // namespace
}  // namespace symmem::test
