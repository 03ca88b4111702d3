// Scopes that set the thread state that a driver call needs, and restore it afterwards.
#pragma once

#include <exception>

#include "backend/gpu/driver/driver.hpp"

namespace symmem::gpu {

/// A GPU's primary context, as symmem first saw it. `cudaDeviceReset` destroys all that was made
/// in it, and keeps the handle but not the id.
struct PrimaryContext {
  CUcontext handle = nullptr;
  unsigned long long id = 0;
  CUdevice device = 0;

  friend bool operator==(const PrimaryContext&, const PrimaryContext&) = default;
};

/// Makes a context current. Costs two cheap calls if it already is. Throws if it has been reset.
class ContextScope {
 public:
  ContextScope(const Driver& driver, const PrimaryContext& context);

  /// For work on `stream`. A default stream belongs to the caller's context, so a green context of
  /// this GPU stays current, and any other context of this GPU is refused.
  ContextScope(const Driver& driver, const PrimaryContext& context, CUstream stream);

  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  ~ContextScope() {
    CUcontext popped = nullptr;
    if (pushed_) driver_.cuCtxPopCurrent.attempt(&popped);
  }

 private:
  void enter(const PrimaryContext& context, bool on_default_stream);

  const Driver& driver_;
  bool pushed_ = false;
};

/// Also relaxes this thread's capture mode. By default, allocating or waiting in any thread ruins
/// a graph capture in any other, although the two have nothing to do with each other.
class RelaxedScope {
 public:
  template <class... Stream>
  RelaxedScope(const Driver& driver, const PrimaryContext& context, Stream... stream)
      : driver_(driver), context_(driver, context, stream...) {
    driver.cuThreadExchangeStreamCaptureMode(&mode_);
  }

  RelaxedScope(const RelaxedScope&) = delete;
  RelaxedScope& operator=(const RelaxedScope&) = delete;

  ~RelaxedScope() { driver_.cuThreadExchangeStreamCaptureMode.attempt(&mode_); }

 private:
  const Driver& driver_;
  ContextScope context_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Runs `calls` in a `RelaxedScope`, for destructors. Returns whether it could.
template <class Calls, class... Stream>
bool quietly(const Driver& driver, const PrimaryContext& context, const Calls& calls,
             Stream... stream) noexcept {
  try {
    const RelaxedScope scope(driver, context, stream...);
    calls();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

inline bool is_capturing(const Driver& driver, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver.cuStreamIsCapturing(stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace symmem::gpu
