#include "runtime/scratch_set.hpp"

#include <utility>

namespace symmem::runtime {

void ScratchSet::add(const std::shared_ptr<backend::Scratch>& scratch) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(all_, [](const auto& entry) { return entry.second.expired(); });
  all_[added_++] = scratch;
}

ScratchSet::Living ScratchSet::living() const {
  Living living;
  const std::scoped_lock lock(mutex_);
  for (const auto& [number, weak] : all_) {
    if (auto scratch = weak.lock(); scratch && !scratch->is_lost()) {
      living[number] = std::move(scratch);
    }
  }
  return living;
}

MemoryUsage ScratchSet::usage() const {
  MemoryUsage usage{.suspended = is_suspended()};
  for (const auto& [number, scratch] : living()) {
    const std::size_t suspendable = scratch->suspendable_bytes();
    usage.suspendable += suspendable;
    usage.persistent += scratch->bytes() - suspendable;
  }
  return usage;
}

}  // namespace symmem::runtime
