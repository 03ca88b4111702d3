#include "backend/gpu/driver/pinned_pool.hpp"

#include <sys/mman.h>

#include <cstring>

#include "os/system_call.hpp"

namespace symmem::gpu {

std::shared_ptr<void> PinnedPool::take(const PrimaryContext& context) {
  // Page-locking may wait for the device, so the first slab is large enough for most programs.
  constexpr std::size_t kSlabPages = 512;

  void* page = pop();
  if (page == nullptr) {
    // The memory comes from `mmap` and not from CUDA, so that threads can still poll it after a
    // device reset. It is `MAP_SHARED`, since copy-on-write after a fork would move it away from
    // the pages that the GPU uses.
    constexpr std::size_t kBytes = kSlabPages * kPageBytes;
    const RelaxedScope scope(driver_, context);
    page = ::mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) os::fail_to("map pages for the GPU");
    const Outcome outcome = driver_.cuMemHostRegister.attempt(
        page, kBytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (!outcome) ::munmap(page, kBytes);
    outcome.check();
    push(static_cast<std::byte*>(page) + kPageBytes, kSlabPages - 1);
  }
  std::memset(page, 0, kPageBytes);
  return {page, [this](void* dropped) { push(dropped, 1); }};
}

void* PinnedPool::pop() {
  const std::scoped_lock lock(mutex_);
  if (free_.empty()) return nullptr;
  void* page = free_.back();
  free_.pop_back();
  return page;
}

void PinnedPool::push(void* first, std::size_t pages) {
  const std::scoped_lock lock(mutex_);
  for (std::size_t page = 0; page < pages; ++page) {
    free_.push_back(static_cast<std::byte*>(first) + page * kPageBytes);
  }
}

}  // namespace symmem::gpu
