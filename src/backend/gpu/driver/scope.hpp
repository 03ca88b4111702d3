// Contexts, and scopes that set the thread state that a driver call needs and restore it
// afterwards. Each vendor's context.cpp defines what is only declared here.
#pragma once

#include <exception>

#include "backend/gpu/driver/driver.hpp"

namespace symmem::gpu {

/// A GPU's primary context, as symmem first saw it. `cudaDeviceReset` destroys all that was made
/// in it, and keeps the handle but not the id. In HIP the device stands for its context.
struct PrimaryContext {
  CUcontext handle = nullptr;
  unsigned long long id = 0;
  CUdevice device = 0;

  friend bool operator==(const PrimaryContext&, const PrimaryContext&) = default;
};

/// Creates the context if need be. Throws `unsupported` if the kernels would misbehave on this GPU.
PrimaryContext retain_context(const Driver& driver, CUdevice device);

void make_current(const Driver& driver, const PrimaryContext& context);

/// Lets the current context use what `peer` allocates. It may do so already.
void enable_peer_access(const Driver& driver, const PrimaryContext& peer);

/// A non-blocking stream of the current context, for symmem's own use.
CUstream create_private_stream(const Driver& driver);

/// Differs between any two streams of a context that have work at once. Handles are reused, and
/// some name a different stream in each thread.
unsigned long long stream_id(const Driver& driver, CUstream stream);

/// Makes a context current. Costs two cheap calls if it already is. Throws if it has been reset.
class ContextScope {
 public:
  ContextScope(const Driver& driver, const PrimaryContext& context) : driver_(driver) {
    enter(context, /*on_default_stream=*/false);
  }

  /// For work on `stream`. A default stream belongs to the caller's context, so a green context of
  /// this GPU stays current, and any other context of this GPU is refused.
  ContextScope(const Driver& driver, const PrimaryContext& context, CUstream stream)
      : driver_(driver) {
    enter(context,
          stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD);
  }

  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  ~ContextScope() {
    if (switched_) leave();
  }

 private:
  void enter(const PrimaryContext& context, bool on_default_stream);
  void leave() noexcept;

  const Driver& driver_;
  bool switched_ = false;
  [[maybe_unused]] CUdevice previous_ = 0;  // For HIP, which has no stack of contexts.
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
