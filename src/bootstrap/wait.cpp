#include "bootstrap/wait.hpp"

#include <chrono>
#include <thread>

#include "base/concat.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "os/running_clock.hpp"
#include "status/wait.hpp"

namespace symmem::bootstrap {
namespace {

using Clock = os::RunningClock;

static_assert(kTick <= Clock::kLongestNap);

// A wait spins this long before it sleeps. Ranks mostly reach a phase together, and waking a
// sleeping core costs about as much.
constexpr std::chrono::microseconds kSpin{50};

}  // namespace

void await(SharedHealth& health, std::string_view what, const Missing& missing,
           const std::function<void()>& pause) {
  const Clock::time_point start = Clock::now();
  const std::chrono::nanoseconds timeout = health.member().timeout;
  RankSet absent = missing();
  while (absent.any() && Clock::now() - start < kSpin) {
    std::this_thread::yield();
    absent = missing();
  }
  status::SetUpWait shown(health.recorder(), what);
  while (absent.any()) {
    shown.update(absent);
    progress::make();
    pause();
    // Read the deadline, the fault and the deaths before `missing`. A rank that arrived and then
    // left or failed must still count as arrived.
    const bool late = Clock::now() - start > timeout;
    const bool failed = health.failed();
    RankSet gone = health.control().ranks_where([&](int r) { return absent[r] && health.gone(r); });
    absent = missing();
    gone &= absent;
    if (absent.none()) return;
    if (gone.any()) throw health.fail(lost(health, what, lowest(gone)));
    if (failed || late) {
      // If the group has failed already, `fail` returns that fault and not this one.
      throw health.fail({ErrorCode::timeout,
                         concat(what, ": waited ", describe_duration(timeout), " for ",
                                health.names()(lowest(absent))),
                         lowest(absent), absent});
    }
  }
}

void sleep_while_missing(SharedHealth& health, const Missing& missing) {
  os::Doorbell& doorbell = health.control().common().setup_doorbell;
  const std::uint32_t armed = doorbell.arm();
  if (missing().any()) doorbell.sleep(armed, kTick);
}

Fault lost(const Health& health, std::string_view what, int rank) {
  return {ErrorCode::peer_lost,
          concat(what, ": ", health.names()(rank), " has died or left the group"), rank,
          RankSet().set(rank)};
}

}  // namespace symmem::bootstrap
