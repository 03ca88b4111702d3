#include "backend/gpu/watchdog.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "backend/gpu/legacy_stream.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "os/thread.hpp"

namespace symmem::gpu {
namespace {

using namespace std::chrono_literals;

using os::RunningClock;

constexpr auto kTick = 20ms;
static_assert(kTick <= RunningClock::kLongestNap);

// Relaxed order is enough, because these words publish no other data to kernels.
void store(std::uint32_t& word, auto value) {
  std::atomic_ref(word).store(static_cast<std::uint32_t>(value), std::memory_order_relaxed);
}

}  // namespace

Watchdog::Watch::Watch(Watchdog& watchdog, detail::HostLink& link, const Settings& settings,
                       Source& source)
    : watchdog_(watchdog),
      link_(link),
      source_(source),
      hold_timeout_(settings.hold_timeout),
      tells_waiters_(settings.drain == Drain::when_told) {
  using enum detail::FaultAction;
  store(link.fault_action, settings.drain == Drain::at_once ? drain : hold);
  store(link.clock_ms, RunningClock::now().time_since_epoch() / 1ms);

  const std::scoped_lock lock(watchdog.mutex_);
  if (!watchdog.thread_.joinable()) {
    watchdog.thread_ = os::start_thread("symmem-watchdog", [&watchdog] { watchdog.run(); });
  }
  watchdog.watches_.push_back(this);
  watchdog.changed_.notify_one();
}

Watchdog::Watch::~Watch() {
  if (watchdog_.mark_.inherited()) return;
  const std::scoped_lock lock(watchdog_.mutex_);
  watchdog_.watches_.remove(this);
}

void Watchdog::Watch::release() noexcept {
  store(link_.released, std::max(std::atomic_ref(link_.holding).load(), 1U));
}

void Watchdog::Watch::remember(StreamView stream) {
  constexpr std::size_t kMostStreams = 256;  // A program may make a stream for each call.
  const std::scoped_lock lock(watchdog_.mutex_);
  std::erase(streams_, key_of(stream));
  if (streams_.size() == kMostStreams) streams_.erase(streams_.begin());
  latest_stream_ = streams_.emplace_back(key_of(stream));
}

bool Watchdog::Watch::is_holding() const noexcept {
  // Pairs with the release store in `detail::hold`, which follows the fault's record.
  return std::atomic_ref(link_.holding).load(std::memory_order_acquire) >
             std::atomic_ref(link_.released).load() &&
         detail::FaultAction{std::atomic_ref(link_.fault_action).load()} ==
             detail::FaultAction::hold;
}

bool Watchdog::Watch::blocks(std::optional<StreamView> stream) const {
  return tells_waiters_ && (!stream || std::ranges::count(streams_, key_of(*stream)) != 0);
}

Watchdog::~Watchdog() {
  {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Watchdog::wait(std::optional<StreamView> stream, const std::function<void()>& block) {
  std::unique_lock lock(mutex_);
  const auto waiter = waiters_.insert(waiters_.end(), {stream, {}});
  lock.unlock();
  const auto leave = [&] {
    lock.lock();
    const std::optional<Error> fault = std::move(waiter->fault);
    waiters_.erase(waiter);
    if (fault) throw Error(*fault);
  };
  try {
    block();
  } catch (...) {
    leave();
    throw;
  }
  leave();
}

void Watchdog::throw_if_held(StreamView stream) {
  const std::scoped_lock lock(mutex_);
  for (Watch* watch : watches_) {
    if (!watch->is_holding() || !watch->blocks(stream)) continue;
    if (const std::optional<Error> fault = watch->source_.untold_fault()) {
      watch->release();
      throw Error(*fault);
    }
  }
}

void Watchdog::stop_holding() noexcept {
  if (mark_.inherited()) return;
  const std::scoped_lock lock(mutex_);
  for (Watch* watch : watches_) store(watch->link_.fault_action, detail::FaultAction::drain);
}

const void* Watchdog::key_of(StreamView stream) noexcept {
  return is_legacy_stream(stream) ? nullptr : stream.native();
}

void Watchdog::run() {
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    const RunningClock::time_point now = RunningClock::now();
    for (Watch* watch : watches_) inspect(*watch, now);
    watches_.empty() ? changed_.wait(lock) : static_cast<void>(changed_.wait_for(lock, kTick));
  }
}

void Watchdog::inspect(Watch& watch, RunningClock::time_point now) {
  store(watch.link_.clock_ms, now.time_since_epoch() / 1ms);
  const auto since = std::exchange(watch.held_since_, std::nullopt).value_or(now);
  if (!watch.is_holding()) return;
  if (watch.source_.has_told()) {
    watch.release();
    return;
  }
  const std::optional<Error> fault = watch.source_.untold_fault();
  if (!fault) return;

  bool told = false;
  for (Waiter& waiter : waiters_) {
    if (!watch.blocks(waiter.stream)) continue;
    if (!waiter.fault) waiter.fault = fault;
    told = true;
  }
  if (told) {
    watch.release();
  } else if (now - since >= watch.hold_timeout_) {
    end_process(*fault, watch.hold_timeout_);
  } else {
    watch.held_since_ = since;
  }
}

void Watchdog::end_process(const Error& fault, Timeout held) {
  write_log(concat(fault.code(), ": ", fault.what()));
  write_log(concat("ending the process: the work behind that call would run on wrong data, and in ",
                   describe_duration(std::chrono::round<std::chrono::nanoseconds>(held)),
                   " the program has not asked for the error (one that ",
                   "waits with CUDA's calls and asks afterwards sets SYMMEM_DRAIN=at_once)"));
  for (Watch* watch : watches_) store(watch->link_.fault_action, detail::FaultAction::trap);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace symmem::gpu
