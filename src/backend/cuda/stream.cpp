#include <atomic>
#include <functional>
#include <mutex>
#include <utility>

#include "backend/cuda/event.hpp"
#include "backend/cuda/gpu.hpp"
#include "backend/cuda/kernels.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace symmem::cuda {
namespace {

constexpr Grid kOneThread{.blocks = 1, .threads = 1};

struct Callback {
  std::function<void()> function;
  bool captured;
  std::shared_ptr<Callback> self;  // Kept until the call; in a graph, which may replay, for good.

  static void run(void* erased) noexcept {
    auto& callback = *static_cast<Callback*>(erased);
    callback.function();
    if (!callback.captured) callback.self.reset();
  }
};

class Stream final : public backend::Stream {
 public:
  Stream(Gpu& gpu, StreamRoster::Shared native) : gpu_(gpu), native_(std::move(native)) {
    gpu.prepare();
    gpu.streams().add(native_);
  }

  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  ~Stream() override {
    if (report_page_) gpu_.retire(std::move(report_page_));
  }

  [[nodiscard]] StreamView view() const noexcept override { return native_.get(); }

  bool query() override {
    const auto scope = gpu_.enter();
    const bool done = is_done(driver_.cuStreamQuery.attempt(native_.get()));
    throw_if_timed_out();
    return done;
  }

  void synchronize() override {
    const auto scope = gpu_.enter();
    driver_.cuStreamSynchronize(native_.get());
    throw_if_timed_out();
  }

  void wait(backend::Event& event) override {
    const ContextScope scope(driver_, gpu_.context());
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
    // What the function owns may call CUDA as it is destroyed, which the driver's thread must not.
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
                         .report = report()};
    gpu_.launch(gpu_.load(wait_value_kernel()), kOneThread, &wait, view());
  }

 private:
  WaitReport* report() {
    const std::scoped_lock lock(mutex_);
    if (!report_page_) report_page_ = gpu_.pinned_page();
    return static_cast<WaitReport*>(report_page_.get());
  }

  /// Each timeout is thrown once, and the stream stays usable.
  void throw_if_timed_out() {
    const std::scoped_lock lock(mutex_);
    if (!report_page_) return;
    auto& report = *static_cast<WaitReport*>(report_page_.get());
    const std::atomic_ref timed_out(report.timed_out);
    if (timed_out.load(std::memory_order_acquire) == 0) return;  // Pairs with the kernel's store.
    const std::string message =
        concat("wait_value: waited ",
               describe_duration(std::chrono::nanoseconds(report.wait.timeout_ns)), " for ",
               report.wait.exact ? "" : "at least ", report.wait.value, ", and saw ", report.seen);
    timed_out.store(0, std::memory_order_release);
    throw Error(ErrorCode::timeout, message);
  }

  Gpu& gpu_;
  const Driver& driver_ = gpu_.driver();
  StreamRoster::Shared native_;
  std::mutex mutex_;
  std::shared_ptr<void> report_page_;  // Taken by the first `wait_value`.
};

}  // namespace

std::shared_ptr<backend::Stream> Gpu::create_stream() {
  const auto scope = enter();
  CUstream native = nullptr;
  driver_.cuStreamCreate(&native, CU_STREAM_NON_BLOCKING);
  // The driver does not wait here: it lets the stream finish its work first.
  const auto destroy = [&driver = driver_, owner = context()](CUstream stream) {
    quietly(driver, owner, [&] { driver.cuStreamDestroy(stream); });
  };
  return std::make_shared<Stream>(*this, StreamRoster::Shared(native, destroy));
}

std::shared_ptr<backend::Stream> Gpu::borrow_stream(StreamView stream) {
  return std::make_shared<Stream>(*this, StreamRoster::Shared(stream.native(), [](CUstream) {}));
}

bool Gpu::is_capturing(StreamView stream) {
  const ContextScope scope(driver_, context());
  return cuda::is_capturing(driver_, stream.native());
}

// CUDA cannot say whether a thread is capturing, and any call that would fail if it were ruins the
// capture. Two questions are harmless: asking the legacy stream fails while any blocking stream is
// capturing, and the streams that this thread got from symmem can be asked one by one.
void Gpu::require_no_capture(std::string_view what) {
  const ContextScope scope(driver_, context());
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const Outcome legacy = driver_.cuStreamIsCapturing.attempt(CU_STREAM_LEGACY, &status);
  bool capturing = legacy.result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  if (!capturing) legacy.check();
  for (const auto& stream : streams_.added_by_this_thread()) {
    capturing = capturing || is_capturing(stream.get());
  }
  require(!capturing, what, " cannot be called during a CUDA graph capture; call it before");
}

}  // namespace symmem::cuda
