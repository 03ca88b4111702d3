#include "backend/gpu/driver/scope.hpp"

#include "base/fail.hpp"

namespace symmem::gpu {
namespace {

/// A reset destroys streams, kernels and memory, and the driver may reuse their handles.
void require_not_reset(const Driver& driver, const PrimaryContext& context) {
  unsigned long long id = 0;
  const Outcome outcome = driver.cuCtxGetId.attempt(context.handle, &id);
  if (outcome && id == context.id) [[likely]] {
    return;
  }
  if (outcome.result != CUDA_ERROR_CONTEXT_IS_DESTROYED) outcome.check();
  fail(
      ErrorCode::unsupported, "cuda:", context.device,
      " has been reset (cudaDeviceReset) since symmem first used it; only a new process can use it "
      "again");
}

/// Whether the current context, which is not `primary`, is a partition of that context's SMs.
bool is_in_green_context(const Driver& driver, const PrimaryContext& primary) {
  CUdevice device = 0;
  driver.cuCtxGetDevice(&device);
  if (device != primary.device) return false;
  CUgreenCtx green = nullptr;
  driver.cuStreamGetGreenCtx(nullptr, &green);
  if (green != nullptr) return true;
  fail(ErrorCode::unsupported, "the default stream belongs to a context of cuda:", device,
       " that cuCtxCreate made; symmem works in the primary context and in green contexts");
}

}  // namespace

PrimaryContext retain_context(const Driver& driver, CUdevice device) {
  PrimaryContext context{.device = device};
  driver.cuDevicePrimaryCtxRetain(&context.handle, device);
  driver.cuCtxGetId(context.handle, &context.id);
  return context;
}

void make_current(const Driver& driver, const PrimaryContext& context) {
  driver.cuCtxSetCurrent(context.handle);
}

void enable_peer_access(const Driver& driver, const PrimaryContext& peer) {
  const Outcome outcome = driver.cuCtxEnablePeerAccess.attempt(peer.handle, 0);
  if (outcome.result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) outcome.check();
}

CUstream create_private_stream(const Driver& driver) {
  CUstream stream = nullptr;
  driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

unsigned long long stream_id(const Driver& driver, CUstream stream) {
  unsigned long long id = 0;
  driver.cuStreamGetId(stream, &id);
  return id;
}

void ContextScope::enter(const PrimaryContext& context, bool on_default_stream) {
  require_not_reset(driver_, context);
  CUcontext current = nullptr;
  driver_.cuCtxGetCurrent(&current);
  if (current == context.handle) return;
  if (on_default_stream && current != nullptr && is_in_green_context(driver_, context)) return;
  driver_.cuCtxPushCurrent(context.handle);
  switched_ = true;
}

void ContextScope::leave() noexcept {
  CUcontext popped = nullptr;
  driver_.cuCtxPopCurrent.attempt(&popped);
}

}  // namespace symmem::gpu
