#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

#include "backend/gpu/driver/event.hpp"
#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/kernels.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace symmem::gpu {
namespace {

constexpr Grid kOneThread{.blocks = 1, .threads = 1};

struct Callback {
  std::function<void()> function;
  bool captured;
  // Keeps the callback alive until it has run, or for ever if a graph captured it.
  std::shared_ptr<Callback> self;

  static void run(void* erased) noexcept {
    auto& callback = *static_cast<Callback*>(erased);
    callback.function();
    if (!callback.captured) callback.self.reset();
  }
};

/// The timeouts of one stream's `wait_value` calls. Each holds the stream until it has been thrown.
class Timeouts final : public Watchdog::Source {
 public:
  Timeouts(Gpu& gpu, StreamView stream)
      : report_(std::static_pointer_cast<WaitReport>(gpu.pinned_page())),
        on_device_(static_cast<WaitReport*>(gpu.device_address(report_.get()))),
        watch_(gpu.watchdog(), report_->host, Settings::read(), *this) {
    watch_.note(stream);
  }

  [[nodiscard]] WaitReport* on_device() const noexcept { return on_device_; }

  /// The stream throws each timeout once, and stays usable.
  void throw_any() {
    const std::scoped_lock lock(mutex_);
    if (const std::optional<Error> timeout = read()) {
      std::atomic_ref(report_->timed_out).store(0, std::memory_order_release);
      throw Error(*timeout);
    }
  }

  std::optional<Error> untold_fault() override {
    const std::scoped_lock lock(mutex_);
    return read();
  }

  bool has_told() override { return !untold_fault(); }

  std::shared_ptr<Timeouts> self;  // Set for good by a capture, since a graph may replay.

 private:
  [[nodiscard]] std::optional<Error> read() const {
    // Pairs with the kernel's release store.
    if (std::atomic_ref(report_->timed_out).load(std::memory_order_acquire) == 0) return {};
    const WaitValue& wait = report_->wait;
    return Error(
        ErrorCode::timeout,
        concat("wait_value: waited ", describe_duration(std::chrono::nanoseconds(wait.timeout_ns)),
               " for ", wait.exact ? "" : "at least ", wait.value, ", and saw ", report_->seen));
  }

  std::shared_ptr<WaitReport> report_;
  WaitReport* on_device_;
  std::mutex mutex_;
  Watchdog::Watch watch_;
};

class Stream final : public backend::Stream {
 public:
  Stream(Gpu& gpu, StreamRegistry::Shared native) : gpu_(gpu), native_(std::move(native)) {
    gpu.prepare();
    gpu.streams().add(native_);
  }

  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  ~Stream() override {
    if (timeouts_) gpu_.retire(std::move(timeouts_));
  }

  [[nodiscard]] StreamView view() const noexcept override { return native_.get(); }

  bool query() override {
    const auto scope = gpu_.enter(view());
    bool done = false;
    with_own_timeouts_first([&] {
      done = is_done(driver_.cuStreamQuery.attempt(native_.get()));
      if (!done) gpu_.watchdog().throw_if_held(view());
    });
    return done;
  }

  void synchronize() override {
    const auto scope = gpu_.enter(view());
    with_own_timeouts_first(
        [&] { gpu_.watchdog().wait(view(), [&] { driver_.cuStreamSynchronize(native_.get()); }); });
  }

  void wait(backend::Event& event) override {
    const ContextScope scope(driver_, gpu_.context(), native_.get());
    driver_.cuStreamWaitEvent(native_.get(), Event::from(event).native(), CU_EVENT_WAIT_DEFAULT);
  }

  void enqueue(std::function<void()> function) override {
    auto callback = std::make_shared<Callback>();
    callback->function = std::move(function);
    gpu_.submit(view(), [&] {
      callback->captured = is_capturing(driver_, native_.get());
      callback->self = callback;
      const Outcome outcome =
          driver_.cuLaunchHostFunc.attempt(native_.get(), Callback::run, callback.get());
      if (!outcome) callback->self.reset();
      outcome.check();
    });
    // The function's captures may call CUDA when they are destroyed, which the driver's callback
    // thread must not do. So the reaper destroys them.
    gpu_.retire(std::move(callback));
  }

  void write_value(backend::Word word) override {
    const WriteValue write{word.address, word.value, word.bytes == sizeof(std::uint64_t)};
    gpu_.launch(gpu_.load(write_value_kernel()), kOneThread, &write, view());
  }

  void wait_value(backend::Word word, Comparison comparison,
                  std::chrono::nanoseconds timeout) override {
    const WaitValue wait{.address = word.address,
                         .value = word.value,
                         .wide = word.bytes == sizeof(std::uint64_t),
                         .exact = comparison == Comparison::equal,
                         .timeout_ns = static_cast<std::uint64_t>(timeout.count()),
                         .report = timeouts().on_device()};
    gpu_.launch(gpu_.load(wait_value_kernel()), kOneThread, &wait, view());
  }

 private:
  Timeouts& timeouts() {
    const std::scoped_lock lock(mutex_);
    if (!timeouts_) timeouts_ = std::make_shared<Timeouts>(gpu_, view());
    if (gpu_.is_capturing(view())) timeouts_->self = timeouts_;
    return *timeouts_;
  }

  /// Runs `wait`, and then throws a timeout of this stream's, whether or not `wait` threw.
  void with_own_timeouts_first(const auto& wait) {
    const auto throw_any = [&] {
      const std::scoped_lock lock(mutex_);
      if (timeouts_) timeouts_->throw_any();
    };
    try {
      wait();
    } catch (const Error&) {
      throw_any();
      throw;
    }
    throw_any();
  }

  Gpu& gpu_;
  const Driver& driver_ = gpu_.driver();
  StreamRegistry::Shared native_;
  std::mutex mutex_;
  std::shared_ptr<Timeouts> timeouts_;  // Made by the first `wait_value`.
};

}  // namespace

std::shared_ptr<backend::Stream> Gpu::create_stream() {
  const auto scope = enter();
  CUstream native = nullptr;
  driver_.cuStreamCreate(&native, CU_STREAM_NON_BLOCKING);
  return adopt_stream(native);
}

std::shared_ptr<backend::Stream> Gpu::create_private_stream() {
  const auto scope = enter();
  return adopt_stream(gpu::create_private_stream(driver_));
}

std::shared_ptr<backend::Stream> Gpu::adopt_stream(CUstream native) {
  const auto destroy = [&process = process_, owner = context()](CUstream stream) {
    const auto call = [&driver = process.driver(), stream] {
      return driver.cuStreamDestroy.attempt(stream);
    };
    if constexpr (kEveryReleaseStalls) {
      process.reaper().dispose({owner, 0, call, /*stalls=*/true});
    } else {  // CUDA does not wait here: it lets the stream finish its work first.
      quietly(process.driver(), owner, call);
    }
  };
  if constexpr (kEveryReleaseStalls) process_.reaper().trim();
  return std::make_shared<Stream>(*this, StreamRegistry::Shared(native, destroy));
}

std::shared_ptr<backend::Stream> Gpu::borrow_stream(StreamView stream) {
  return std::make_shared<Stream>(*this, StreamRegistry::Shared(stream.native(), [](CUstream) {}));
}

bool Gpu::is_capturing(StreamView stream) {
  const ContextScope scope(driver_, context(), stream.native());
  return gpu::is_capturing(driver_, stream.native());
}

// CUDA cannot say whether a thread is capturing, and any call that fails because of a capture also
// invalidates it. Two queries are harmless: that of the legacy stream fails while any blocking
// stream is capturing, and the streams that this thread got from symmem can be queried one by one.
void Gpu::require_no_capture(std::string_view what) {
  const ContextScope scope(driver_, context());
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const Outcome legacy = driver_.cuStreamIsCapturing.attempt(CU_STREAM_LEGACY, &status);
  bool capturing = legacy.result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  if (!capturing) legacy.check();
  for (const auto& stream : streams_.added_by_this_thread()) {
    capturing = capturing || is_capturing(stream.get());
  }
  require(!capturing, what, " cannot be called during a ", kApi, " graph capture; call it before");
}

}  // namespace symmem::gpu
