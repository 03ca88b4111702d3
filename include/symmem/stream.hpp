// Streams and events. Host work runs in the calling thread, so a host stream is always idle.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include <symmem/attributes.hpp>

// NOLINTBEGIN(readability-identifier-naming): what cudaStream_t and hipStream_t point to.
struct CUstream_st;
struct ihipStream_t;
// NOLINTEND(readability-identifier-naming)

namespace symmem {

#if defined(__HIP_PLATFORM_AMD__) || defined(__HIP__)
using NativeStream = ihipStream_t*;  ///< `hipStream_t`.
#else
using NativeStream = CUstream_st*;  ///< `cudaStream_t`.
#endif

namespace backend {
class Event;
class Stream;
}  // namespace backend

/// Any `std::chrono` duration converts to it.
using Timeout = std::chrono::duration<double>;

/// Names a stream: a `Stream`, a `NativeStream`, or the default stream.
class StreamView {
 public:
  StreamView() = default;
  StreamView(NativeStream stream) noexcept : native_(stream) {}

  /// Null for the default stream and on the host.
  [[nodiscard]] NativeStream native() const noexcept { return native_; }

 private:
  NativeStream native_ = nullptr;
};

/// A point in a stream. Made by `Device::create_event`.
class SYMMEM_API Event {
 public:
  void record(StreamView stream = {});

  /// Whether the work before the last `record` is done.
  [[nodiscard]] bool query() const;
  void synchronize() const;

  /// Both events must be timed, recorded and done.
  [[nodiscard]] std::chrono::duration<double> elapsed_since(const Event& start) const;

 private:
  friend class Device;
  friend class Stream;
  explicit Event(std::shared_ptr<backend::Event> event) : event_(std::move(event)) {}

  std::shared_ptr<backend::Event> event_;
};

enum class Comparison {
  equal,
  at_least,  ///< Wrap-safe: the signed difference is not negative.
};

struct WaitValueOptions {
  Comparison comparison = Comparison::at_least;
  std::optional<Timeout> timeout = {};  ///< `SYMMEM_TIMEOUT`, or 10 minutes, unless set.
};

/// A queue of device work. Made by `Device::create_stream` or `Device::borrow_stream`.
class SYMMEM_API Stream {
 public:
  operator StreamView() const noexcept { return native(); }
  [[nodiscard]] NativeStream native() const noexcept;

  /// Whether all queued work is done. Like `synchronize`, throws if a `wait_value` timed out.
  [[nodiscard]] bool query() const;
  void synchronize() const;

  /// Holds later work back until the event's last `record` is reached.
  void wait(const Event& event);

  /// Runs `callback` on the CPU in stream order. It must not throw or call the device.
  void enqueue(std::function<void()> callback);

  /// Stores with release order at system scope.
  void write_value(std::uint32_t* address, std::uint32_t value);
  void write_value(std::uint64_t* address, std::uint64_t value);

  /// Holds later work back until an acquire load satisfies the comparison or the deadline passes.
  /// On the host this call itself waits, and throws `timeout`.
  void wait_value(const std::uint32_t* address, std::uint32_t value,
                  const WaitValueOptions& options = {});
  void wait_value(const std::uint64_t* address, std::uint64_t value,
                  const WaitValueOptions& options = {});

 private:
  friend class Device;
  explicit Stream(std::shared_ptr<backend::Stream> stream) : stream_(std::move(stream)) {}

  std::shared_ptr<backend::Stream> stream_;
};

}  // namespace symmem
