// HIP's contexts are deprecated. A thread has a current device instead, which is 0 at first.

#include <symmem/device/arch/parameters.hpp>

#include "backend/gpu/driver/gpu.hpp"
#include "base/fail.hpp"

namespace symmem::gpu {

PrimaryContext retain_context(const Driver& driver, CUdevice device) {
  const auto require_attribute = [&](hipDeviceAttribute_t which, int needed, const char* what) {
    int value = 0;
    driver.cuDeviceGetAttribute(&value, which, device);
    if (value == needed) return;
    fail(ErrorCode::unsupported, "cuda:", device, " has ", value, what,
         ", but symmem's kernels are written for ", needed);
  };
  require_attribute(hipDeviceAttributeWarpSize, 64, " lanes in a wave");
  require_attribute(hipDeviceAttributeWallClockRate, arch::kAmdClockKilohertz,
                    " kHz as the rate of its wall clock");
  return {.device = device};
}

void make_current(const Driver& driver, const PrimaryContext& context) {
  driver.hipSetDevice(context.device);
}

void enable_peer_access(const Driver& driver, const PrimaryContext& peer) {
  const Outcome outcome = driver.hipDeviceEnablePeerAccess.attempt(peer.device, 0);
  if (outcome.result != hipErrorPeerAccessAlreadyEnabled) outcome.check();
}

// The streams of one priority share a few in-order hardware queues. At the default priority this
// one could come to lie behind a kernel that waits for the very set-up that it serves.
CUstream create_private_stream(const Driver& driver) {
  int least = 0;
  int greatest = 0;
  driver.hipDeviceGetStreamPriorityRange(&least, &greatest);
  CUstream stream = nullptr;
  driver.hipStreamCreateWithPriority(&stream, hipStreamNonBlocking, greatest);
  return stream;
}

// Destroying a stream waits for its work, so a handle that is reused has none from before.
unsigned long long stream_id(const Driver& /*driver*/, CUstream stream) {
  thread_local const char per_thread = 0;
  return stream == hipStreamPerThread ? device_pointer(&per_thread) : device_pointer(stream);
}

void ContextScope::enter(const PrimaryContext& context, bool /*on_default_stream*/) {
  driver_.hipGetDevice(&previous_);
  if (previous_ == context.device) return;
  driver_.hipSetDevice(context.device);
  switched_ = true;
}

void ContextScope::leave() noexcept { driver_.hipSetDevice.attempt(previous_); }

void Gpu::note_capture(StreamView /*stream*/) {}

void Gpu::await_all_work() { driver_.cuCtxSynchronize(); }

}  // namespace symmem::gpu
