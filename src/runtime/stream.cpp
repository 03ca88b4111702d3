// The checks that streams and events need on every back end.
#include <symmem/stream.hpp>

#include <utility>

#include "backend/device.hpp"
#include "base/checked.hpp"
#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/settings.hpp"
#include "runtime/group.hpp"

namespace symmem {
namespace {

template <class T>
backend::Word checked_word(const T* address, T value, std::string_view what) {
  require(address != nullptr, what, " is null");
  require_aligned(address, sizeof(T), what);
  return {const_cast<T*>(address), value, sizeof(T)};
}

template <class T>
void write(backend::Stream& stream, T* address, T value) {
  stream.write_value(checked_word(address, value, "write_value: the address"));
}

template <class T>
void wait_for(backend::Stream& stream, const T* address, T value, const WaitValueOptions& options) {
  const Comparison comparison = options.comparison;
  require(comparison == Comparison::equal || comparison == Comparison::at_least,
          "wait_value: unknown comparison ", static_cast<int>(comparison));
  const Timeout timeout = options.timeout ? *options.timeout : Settings::read().timeout;
  stream.wait_value(checked_word(address, value, "wait_value: the address"), comparison,
                    runtime::checked_timeout(timeout));
}

}  // namespace

void Event::record(StreamView stream) { event_->record(stream); }
bool Event::query() const { return event_->query(); }
void Event::synchronize() const { progress::synchronize(*event_); }

std::chrono::duration<double> Event::elapsed_since(const Event& start) const {
  return event_->elapsed_since(*start.event_);
}

NativeStream Stream::native() const noexcept { return stream_->view().native(); }
bool Stream::query() const { return stream_->query(); }
void Stream::synchronize() const { progress::synchronize(*stream_); }
void Stream::wait(const Event& event) { stream_->wait(*event.event_); }

void Stream::enqueue(std::function<void()> callback) {
  require(static_cast<bool>(callback), "enqueue: the callback is empty");
  stream_->enqueue(std::move(callback));
}

void Stream::write_value(std::uint32_t* address, std::uint32_t value) {
  write(*stream_, address, value);
}

void Stream::write_value(std::uint64_t* address, std::uint64_t value) {
  write(*stream_, address, value);
}

void Stream::wait_value(const std::uint32_t* address, std::uint32_t value,
                        const WaitValueOptions& options) {
  wait_for(*stream_, address, value, options);
}

void Stream::wait_value(const std::uint64_t* address, std::uint64_t value,
                        const WaitValueOptions& options) {
  wait_for(*stream_, address, value, options);
}

}  // namespace symmem
