#include "backend/host/stream.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <type_traits>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "os/running_clock.hpp"

namespace symmem::host {
namespace {

using Clock = std::chrono::steady_clock;

// Any store may end a `wait_value`, so there is no doorbell to sleep on.
constexpr std::chrono::microseconds kSpin{100};
constexpr std::chrono::microseconds kLongestNap{500};

template <class T>
void wait_for(T& word, T wanted, Comparison comparison, std::chrono::nanoseconds timeout) {
  const auto start = os::RunningClock::now();
  while (true) {
    const std::chrono::nanoseconds waited = os::RunningClock::now() - start;
    const T seen = std::atomic_ref(word).load(std::memory_order_acquire);
    const auto ahead = static_cast<std::make_signed_t<T>>(seen - wanted);
    if (comparison == Comparison::equal ? ahead == 0 : ahead >= 0) return;
    if (waited > timeout) {
      fail(ErrorCode::timeout, "wait_value: waited ", describe_duration(timeout), " for ",
           comparison == Comparison::equal ? "" : "at least ", wanted, ", and saw ", seen);
    }
    if (waited < kSpin) {
      std::this_thread::yield();
    } else {
      progress::make();
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 4, kLongestNap));
    }
  }
}

/// Calls `visitor(place, value)` with the word's own width.
template <class Visitor>
void visit(const backend::Word& word, const Visitor& visitor) {
  if (word.bytes == sizeof(std::uint32_t)) {
    visitor(*static_cast<std::uint32_t*>(word.address), static_cast<std::uint32_t>(word.value));
  } else {
    visitor(*static_cast<std::uint64_t*>(word.address), word.value);
  }
}

class Event final : public backend::Event {
 public:
  explicit Event(bool timed) : timed_(timed) {}

  void record(StreamView stream) override {
    require_host_stream(stream);
    if (timed_) time_ = Clock::now();
  }

  bool query() override { return true; }
  void synchronize() override {}

  std::chrono::duration<double> elapsed_since(backend::Event& start) override {
    const auto* first = dynamic_cast<const Event*>(&start);
    require(first != nullptr, "elapsed_since: the events belong to different devices");
    return time() - first->time();
  }

 private:
  [[nodiscard]] Clock::time_point time() const {
    require(timed_, "elapsed_since: both events must be timed");
    const Clock::time_point time = time_;
    require(time != Clock::time_point(), "elapsed_since: both events must have been recorded");
    return time;
  }

  bool timed_;
  std::atomic<Clock::time_point> time_;
};

class Stream final : public backend::Stream {
 public:
  [[nodiscard]] StreamView view() const noexcept override { return {}; }
  bool query() override { return true; }
  void synchronize() override {}

  // Waiting for a GPU's event blocks the calling thread, since later host work runs there.
  void wait(backend::Event& event) override { progress::synchronize(event); }
  void enqueue(std::function<void()> callback) override { callback(); }

  void write_value(backend::Word word) override {
    visit(word, [](auto& place, auto value) {
      std::atomic_ref(place).store(value, std::memory_order_release);
    });
  }

  void wait_value(backend::Word word, Comparison comparison,
                  std::chrono::nanoseconds timeout) override {
    visit(word, [&](auto& place, auto value) { wait_for(place, value, comparison, timeout); });
  }
};

}  // namespace

std::shared_ptr<backend::Stream> make_stream() { return std::make_shared<Stream>(); }

std::shared_ptr<backend::Event> make_event(const EventOptions& options) {
  return std::make_shared<Event>(options.timed);
}

void require_host_stream(StreamView stream) {
  require(stream.native() == nullptr, "the cpu device cannot use a CUDA stream");
}

}  // namespace symmem::host
