#include "bootstrap/call_order.hpp"

#include <chrono>

#include "base/concat.hpp"
#include "bootstrap/shared_health.hpp"

namespace symmem::bootstrap {
namespace {

/// How long a mismatch must last before it is reported. Meanwhile the peer may correct its notice,
/// or a new thread may make the missing call.
constexpr std::chrono::milliseconds kMismatchDelay{400};

}  // namespace

CallOrder::SetUpCall::SetUpCall(CallOrder& order) noexcept : notice_(order.notice_) {
  order.note_caller();
  notice_.in_set_up = true;
}

CallOrder::SetUpCall::~SetUpCall() { notice_.in_set_up = false; }

std::optional<Fault> CallOrder::Check::mismatch_with(const RankSet& absent) {
  const Control& control = order_.control_;
  const std::uint64_t mine = order_.collectives_;
  RankSet ahead = control.ranks_where([&](int rank) {
    const CallNotice& theirs = control.slot(rank).calls;
    return absent[rank] && theirs.collectives > mine && !theirs.in_set_up;
  });
  if (ahead.any() && !order_.is_sequential()) ahead.reset();

  const auto now = os::RunningClock::now();
  suspects_ &= ahead;
  if (suspects_.none()) {
    suspects_ = ahead;
    since_ = now;
  }
  if (now - since_ < kMismatchDelay) return std::nullopt;

  const int peer = lowest(suspects_);
  const CallNotice& theirs = control.slot(peer).calls;
  return Fault{ErrorCode::mismatch,
               concat(call_, ", before call ", mine + 1, ": ", names_(peer), " went on to call ",
                      theirs.collectives.load(), ", ", describe(theirs.latest.load())),
               peer};
}

void CallOrder::publish(bool may_replay) noexcept {
  const std::uint64_t count = collectives_.load(std::memory_order_acquire);
  if (count == published_ && may_replay == may_replay_) return;
  published_ = count;
  may_replay_ = may_replay;
  notice_.latest.store(latest_.load());
  notice_.collectives = is_sequential() ? count : 0;
}

// While the same two threads alternate, this makes no system call.
void CallOrder::change_caller(os::ThreadId caller) noexcept {
  const os::ThreadId previous = last_caller_.exchange(caller);
  const os::ThreadId other = other_caller_;
  if (other == caller || other == 0 || !os::thread_lives(other)) other_caller_ = previous;
}

bool CallOrder::is_sequential() const noexcept {
  const os::ThreadId other = other_caller_;
  return !may_replay_ && (other == 0 || !os::thread_lives(other));
}

}  // namespace symmem::bootstrap
