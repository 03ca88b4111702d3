#include "backend/gpu/driver/backlog.hpp"

#include <algorithm>

namespace symmem::gpu {

Backlog::Marker& Backlog::marker(const PrimaryContext& context, unsigned long long stream,
                                 const void* owner) {
  for (auto known = markers_.rbegin(); known != markers_.rend() && known->epoch == epoch_;
       ++known) {
    if (known->stream == stream && known->context == context && known->owner == owner) {
      return *known;
    }
  }

  // Without this poll, a program that keeps making streams and releases nothing would pile up
  // markers.
  constexpr std::size_t kPollEvery = 64;
  if ((markers_.size() + 1) % kPollEvery == 0) poll();

  // The caller's context may be a green one, which could be destroyed before the event.
  const ContextScope scope(driver_, context);
  CUevent event = nullptr;
  driver_.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  return markers_.emplace_back(Marker{context, stream, owner, epoch_, event});
}

void Backlog::follow(const void* owner, CUstream stream) const {
  for (const Marker& marker : markers_) {
    if (marker.owner == owner)
      driver_.cuStreamWaitEvent(stream, marker.event, CU_EVENT_WAIT_DEFAULT);
  }
}

bool Backlog::has_work_of(const void* owner) const noexcept {
  return std::ranges::find(markers_, owner, &Marker::owner) != markers_.end();
}

void Backlog::forget(bool broken_too) noexcept {
  markers_.remove_if([&](const Marker& marker) {
    if (marker.recorders != 0) return false;

    bool over = broken_too;
    quietly(driver_, marker.context, [&] {
      const CUresult result = driver_.cuEventQuery.attempt(marker.event).result;
      over = result == CUDA_SUCCESS || (broken_too && result != CUDA_ERROR_NOT_READY);
      if (over) driver_.cuEventDestroy.attempt(marker.event);
    });
    return over;
  });
}

}  // namespace symmem::gpu
