#include "os/memory_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>

#include <symmem/arithmetic.hpp>
#include "base/fail.hpp"
#include "os/memory_limits.hpp"
#include "os/system_call.hpp"

namespace symmem::os {
namespace {

// Ranks reserve at the same time, so each reserves in steps and leaves room for the others' steps.
constexpr std::size_t kStepBytes = 16 * kMiB;
constexpr std::size_t kHeadroomBytes = 8 * kStepBytes;

/// `RLIMIT_FSIZE` applies to memory files too, and the kernel enforces it with a fatal signal.
void require_within_file_limit(std::size_t bytes) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    fail(ErrorCode::out_of_memory, "cannot create ", bytes,
         " bytes of shared memory: the file size limit (ulimit -f) is ", limit.rlim_cur);
  }
}

void require_spare(const MemoryLimits& limits, std::size_t bytes, std::size_t headroom) {
  const std::size_t available = limits.available();
  const std::size_t spare = available - std::min(available, headroom);
  if (bytes > spare) {
    fail(ErrorCode::out_of_memory, "cannot allocate ", bytes, " bytes of host memory: the machine ",
         limits.tightest().cgroup != 0 ? "and this process's cgroup " : "", "can spare ", spare);
  }
}

/// Reading the limits costs more than creating a small file, so small files are checked only once
/// they add up. They leave less headroom, because a small container has little to spare.
void require_spare_now_and_then(std::size_t bytes, std::size_t step) {
  constexpr std::size_t kScale = 4;
  static std::atomic<std::size_t> unasked = 0;  // Relaxed: it publishes nothing.
  if (unasked.fetch_add(bytes, std::memory_order_relaxed) + bytes < step / kScale) return;
  require_spare(MemoryLimits(), bytes, kHeadroomBytes / kScale);
  unasked.store(0, std::memory_order_relaxed);
}

void reserve_range(const Descriptor& file, std::size_t offset, std::size_t bytes) {
  const auto call = [&] {
    return ::fallocate(file.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(bytes));
  };
  if (uninterrupted(call) != 0) fail_to("reserve shared memory");
}

}  // namespace

void reserve_pages(const Descriptor& file, std::size_t offset, std::size_t bytes, int ranks) {
  const std::size_t step = std::min(kStepBytes, kHeadroomBytes / static_cast<std::size_t>(ranks));
  if (bytes < step) {
    require_spare_now_and_then(bytes, step);
    if (bytes > 0) reserve_range(file, offset, bytes);
    return;
  }
  const MemoryLimits limits;
  for (std::size_t done = 0; done < bytes; done += step) {
    require_spare(limits, bytes - done, kHeadroomBytes);
    reserve_range(file, offset + done, std::min(step, bytes - done));
  }
}

void release_pages(const Descriptor& file, std::size_t offset, std::size_t bytes) noexcept {
  uninterrupted([&] {
    return ::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                       static_cast<off_t>(offset), static_cast<off_t>(bytes));
  });
}

void require_memory(std::size_t bytes) {
  if (bytes >= kStepBytes) require_spare(MemoryLimits(), bytes, kHeadroomBytes);
}

Descriptor create_memory_file(std::size_t bytes, int ranks, const char* label) {
  require_within_file_limit(bytes);
  Descriptor file(::memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file) fail_to("create shared memory");
  reserve_pages(file, 0, bytes, ranks);
  if (::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    fail_to("seal shared memory");
  }
  return file;
}

}  // namespace symmem::os
