#include "backend/gpu/driver/process.hpp"

#include <cstdlib>
#include <cstring>
#include <mutex>

#include "backend/gpu/driver/gpu.hpp"
#include "base/fail.hpp"

namespace symmem::gpu {

Process::Process(Driver::Lookup lookup) : driver_(lookup) {
  if (const Outcome outcome = driver_.cuInit.attempt(0); !outcome) {
    fail(ErrorCode::unsupported, kApi, " is unusable: ", outcome.describe());
  }
  int count = 0;
  driver_.cuDeviceGetCount(&count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    gpus_.push_back(std::make_unique<Gpu>(*this, ordinal));
  }
}

Process::~Process() { reaper_.flush(); }  // Retired objects refer to their `Gpu`.

Process& Process::current(Driver::Lookup lookup) {
  static std::mutex mutex;
  static Process* process = nullptr;  // Never destroyed: users' static objects may outlive it.

  const std::scoped_lock lock(mutex);
  if (process == nullptr) {
    process = new Process(lookup);
    // This handler is registered after CUDA's own exit handlers, so it runs before them.
    static_cast<void>(std::atexit([] {
      for (const auto& gpu : process->gpus_) gpu->watchdog().stop_holding();
      process->reaper().stop();
    }));
  }
  return *process;
}

Gpu& Process::gpu(int ordinal) const {
  require(ordinal >= 0 && ordinal < gpu_count(), "there is no cuda:", ordinal,
          "; the number of GPUs that this process sees is ", gpu_count());
  return *gpus_[ordinal];
}

Gpu* Process::find_gpu(const CUuuid& uuid) const noexcept {
  for (const auto& gpu : gpus_) {
    if (std::memcmp(&gpu->uuid(), &uuid, sizeof uuid) == 0) return gpu.get();
  }
  return nullptr;
}

}  // namespace symmem::gpu

namespace symmem::backend {

int cuda_device_count() {
  try {
    return gpu::Process::current().gpu_count();
  } catch (const Error&) {
    return 0;
  }
}

Device& cuda_device(int ordinal) { return gpu::Process::current().gpu(ordinal); }

bool has_hip() { return gpu::kApi == "HIP"; }

}  // namespace symmem::backend
