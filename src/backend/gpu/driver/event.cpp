#include "backend/gpu/driver/event.hpp"

#include "base/fail.hpp"

namespace symmem::gpu {

Event::Event(Gpu& gpu, const EventOptions& options)
    : driver_(gpu.driver()),
      watchdog_(gpu.watchdog()),
      context_(gpu.context()),
      timed_(options.timed) {
  const RelaxedScope scope(driver_, context_);
  driver_.cuEventCreate(&native_, timed_ ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
}

Event::~Event() {
  quietly(driver_, context_, [&] { driver_.cuEventDestroy(native_); });
}

Event& Event::from(backend::Event& event) {
  auto* ours = dynamic_cast<Event*>(&event);
  if (ours == nullptr) fail(ErrorCode::invalid_argument, "the event is not a GPU's");
  return *ours;
}

void Event::record(StreamView stream) {
  const ContextScope scope(driver_, context_, stream.native());
  driver_.cuEventRecord(native_, stream.native());
  stream_ = stream.native();
  recorded_ = true;
}

bool Event::query() {
  const RelaxedScope scope(driver_, context_);
  const bool done = is_done(driver_.cuEventQuery.attempt(native_));
  if (!done) watchdog_.throw_if_held(stream_.load());
  return done;
}

void Event::synchronize() {
  const RelaxedScope scope(driver_, context_);
  watchdog_.wait(stream_.load(), [&] { driver_.cuEventSynchronize(native_); });
}

std::chrono::duration<double> Event::elapsed_since(backend::Event& start) {
  Event& first = from(start);
  require(first.context_ == context_, "elapsed time needs two events of one device");
  require(first.timed_ && timed_, "elapsed time needs two timed events");
  require(first.recorded_ && recorded_, "elapsed time needs two events that were recorded");
  require(first.query() && query(), "elapsed time needs two events that are done");

  const RelaxedScope scope(driver_, context_);
  float milliseconds = 0;
  driver_.cuEventElapsedTime(&milliseconds, first.native_, native_);
  return std::chrono::duration<double, std::milli>(milliseconds);
}

std::shared_ptr<backend::Event> Gpu::create_event(const EventOptions& options) {
  return std::make_shared<Event>(*this, options);
}

}  // namespace symmem::gpu
