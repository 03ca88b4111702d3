#include "backend/gpu/nvidia/green_contexts.hpp"

#include <algorithm>

#include "backend/gpu/driver/gpu.hpp"

namespace symmem::gpu {
namespace {

void run_in(const Driver& driver, CUcontext context, const auto& call) {
  driver.cuCtxPushCurrent(context);
  const Outcome outcome = call();
  driver.cuCtxPopCurrent(&context);
  outcome.check();
}

}  // namespace

void GreenContexts::add(CUstream stream) {
  Known added{};
  driver_.cuStreamGetGreenCtx(stream, &added.green);
  if (added.green == nullptr) return;

  const std::scoped_lock lock(mutex_);
  // A new context may have the handle of an old one.
  std::erase_if(known_, [&](const Known& known) { return !exists(known); });
  if (std::ranges::find(known_, added.green, &Known::green) != known_.end()) return;
  driver_.cuCtxFromGreenCtx(&added.context, added.green);
  run_in(driver_, added.context,
         [&] { return driver_.cuStreamCreate.attempt(&added.witness, CU_STREAM_NON_BLOCKING); });
  known_.push_back(added);
}

void GreenContexts::synchronize() {
  std::unique_lock lock(mutex_);
  const std::vector<Known> all = known_;
  lock.unlock();
  for (const Known& known : all) {
    if (!exists(known)) continue;  // It may have gone during the wait for another.
    run_in(driver_, known.context, [&] { return driver_.cuCtxSynchronize.attempt(); });
  }
}

bool GreenContexts::exists(const Known& known) const {
  CUgreenCtx green = nullptr;
  return driver_.cuStreamGetGreenCtx.attempt(known.witness, &green) && green == known.green;
}

void Gpu::note_capture(StreamView stream) {
  const auto scope = enter(stream);
  vendor_.green_contexts.add(stream.native());
}

void Gpu::await_all_work() {
  driver_.cuCtxSynchronize();
  vendor_.green_contexts.synchronize();
}

}  // namespace symmem::gpu
