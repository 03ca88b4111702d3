#pragma once

#include "backend/gpu/driver/gpu.hpp"

namespace symmem::gpu {

class Event final : public backend::Event {
 public:
  Event(Gpu& gpu, const EventOptions& options);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() override;

  /// Throws if `event` is another back end's.
  static Event& from(backend::Event& event);

  [[nodiscard]] CUevent native() const noexcept { return native_; }

  void record(StreamView stream) override;
  bool query() override;
  void synchronize() override;
  std::chrono::duration<double> elapsed_since(backend::Event& start) override;

 private:
  const Driver& driver_;
  Watchdog& watchdog_;
  PrimaryContext context_;
  CUevent native_ = nullptr;
  bool timed_;
  std::atomic<bool> recorded_ = false;
  std::atomic<CUstream> stream_ = nullptr;  // Where it was last recorded.
};

/// The answer of `cuEventQuery` or `cuStreamQuery`.
inline bool is_done(const Outcome& outcome) {
  if (outcome.result == CUDA_ERROR_NOT_READY) return false;
  outcome.check();
  return true;
}

}  // namespace symmem::gpu
