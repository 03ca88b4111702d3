#include "backend/gpu/driver/reaper.hpp"

#include <algorithm>
#include <utility>

#include <symmem/arithmetic.hpp>
#include "base/log.hpp"
#include "os/thread.hpp"

namespace symmem::gpu {
namespace {

using namespace std::chrono_literals;

constexpr auto kPollInterval = 1ms;

// How long a launch and a flush wait for a release in progress. One that takes longer is waiting
// for a kernel that symmem did not queue. That kernel may in turn depend on the waiting thread, so
// the thread goes ahead.
constexpr auto kLaunchPatience = 100ms;
constexpr auto kFlushPatience = 2s;

constexpr std::size_t kTrimBytes = 256 * kMiB;
constexpr std::size_t kLeastReleaseBytes = 64 * kKiB;  // So that many small releases add up too.

}  // namespace

Reaper::~Reaper() {
  flush();
  stop();
  if (thread_.joinable()) thread_.join();
}

void Reaper::start() {
  const std::scoped_lock lock(mutex_);
  if (stopped_ || thread_.joinable()) return;
  thread_ = os::start_thread("symmem-reaper", [this] { run(); });
}

void Reaper::stop() noexcept {
  if (mark_.inherited()) return;
  std::unique_lock lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
  const bool idle =
      changed_.wait_for(lock, kFlushPatience, [&] { return activity_ == Activity::none; });
  lock.unlock();
  if (idle && thread_.joinable()) thread_.join();
}

Backlog::Marker& Reaper::begin_recording(const PrimaryContext& context, CUstream stream,
                                         const void* owner) {
  const unsigned long long id = stream_id(driver_, stream);

  std::unique_lock lock(mutex_);
  Backlog::Marker& marker = backlog_.marker(context, id, owner);
  ++marker.recorders;  // From here on no further release that stalls can start.
  if (activity_ == Activity::stalling) [[unlikely]] {
    changed_.wait_for(lock, kLaunchPatience, [&] { return activity_ != Activity::stalling; });
  }
  return marker;
}

void Reaper::follow(const void* owner, CUstream stream) {
  const std::scoped_lock lock(mutex_);
  backlog_.follow(owner, stream);
}

void Reaper::retire(std::shared_ptr<void> resource, const void* owner) noexcept {
  if (mark_.inherited()) return;
  std::unique_lock lock(mutex_);
  if (!stopped_) backlog_.poll();
  if (owner != nullptr ? !backlog_.has_work_of(owner) : backlog_.empty() && retired_.empty()) {
    lock.unlock();  // The destructor may call `retire` or `dispose`.
    resource.reset();
    return;
  }
  retired_.push_back({backlog_.end_epoch(), owner, std::move(resource)});
  changed_.notify_all();
}

void Reaper::dispose(Release release) noexcept {
  if (mark_.inherited()) return;
  const std::scoped_lock lock(mutex_);
  if (release.stalls) untrimmed_bytes_ += larger(release.bytes, kLeastReleaseBytes);
  (release.stalls ? stalling_ : releases_).push_back(std::move(release));
  changed_.notify_all();
}

void Reaper::flush(std::chrono::milliseconds patience) noexcept {
  if (mark_.inherited()) return;
  const auto began = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  const auto ask = [&] {
    untrimmed_bytes_ = 0;
    flushing_ = !stalling_.empty();
    changed_.notify_all();
  };
  if (stopped_ || std::this_thread::get_id() == thread_.get_id()) {
    ask();
    return;
  }
  backlog_.poll();

  while (!drained()) {
    ask();
    const auto waited = std::chrono::steady_clock::now() - began;
    if (waited >= (backlog_.empty() ? patience + kFlushPatience : patience)) break;
    changed_.wait_for(lock, kPollInterval);
  }
}

void Reaper::await_releases(std::chrono::milliseconds patience) noexcept {
  if (mark_.inherited()) return;
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] {
    return stopped_ || (releases_.empty() && activity_ != Activity::working);
  });
}

void Reaper::trim() noexcept {
  if (mark_.inherited()) return;
  std::unique_lock lock(mutex_);
  if (untrimmed_bytes_ <= kTrimBytes) return;
  lock.unlock();
  flush(kFlushPatience);
}

bool Reaper::drained() const noexcept {
  return retired_.empty() && releases_.empty() && stalling_.empty() && activity_ == Activity::none;
}

bool Reaper::is_due(const Retired& retired) const noexcept {
  return retired.owner != nullptr ? !backlog_.has_work_of(retired.owner)
                                  : backlog_.finished(retired.epoch);
}

void Reaper::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock,
                  [&] { return stopped_ || !retired_.empty() || !releases_.empty() || flushing_; });
    if (stopped_) return;

    backlog_.poll_and_forget_broken();
    const auto due = std::ranges::find_if(retired_, [&](const Retired& r) { return is_due(r); });
    if (due != retired_.end()) {
      destroy(due, lock);
    } else if (!releases_.empty()) {
      release_next(releases_, lock);
    } else if (flushing_ && backlog_.empty()) {
      release_next(stalling_, lock);
    } else {
      changed_.wait_for(lock, kPollInterval, [&] { return stopped_; });
      continue;
    }
    activity_ = Activity::none;
    changed_.notify_all();
  }
}

void Reaper::destroy(const std::deque<Retired>::iterator& retired,
                     std::unique_lock<std::mutex>& lock) {
  std::shared_ptr<void> resource = std::move(retired->resource);
  retired_.erase(retired);
  activity_ = Activity::working;
  lock.unlock();
  resource.reset();
  lock.lock();
}

void Reaper::release_next(std::deque<Release>& releases, std::unique_lock<std::mutex>& lock) {
  const Release release = std::move(releases.front());
  releases.pop_front();
  flushing_ &= !stalling_.empty();
  activity_ = release.stalls ? Activity::stalling : Activity::working;
  lock.unlock();

  // This thread has no caller to throw to. One failure tends to cause many, so only the first is
  // logged.
  quietly(driver_, release.context, [&] {
    const Outcome outcome = release.call();
    if (outcome || outcome.result == CUDA_ERROR_DEINITIALIZED) return;
    if (std::exchange(reported_failure_, true)) return;
    log(Settings::read(), LogLevel::fault, "could not release GPU memory: ", outcome.describe());
  });
  lock.lock();
}

}  // namespace symmem::gpu
