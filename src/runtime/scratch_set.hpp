#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include <symmem/memory.hpp>

#include "backend/scratch.hpp"

namespace symmem::runtime {

/// The living scratch of one rank of one group, and whether the group is suspended.
/// Every member may be called from any thread.
class ScratchSet {
 public:
  /// By a number that is the same on all ranks.
  using Living = std::map<std::uint64_t, std::shared_ptr<backend::Scratch>>;

  /// All ranks add theirs in the same order. Each drops its own when it likes.
  void add(const std::shared_ptr<backend::Scratch>& scratch);

  /// Leaves out what is lost.
  [[nodiscard]] Living living() const;

  /// Without the buffers.
  [[nodiscard]] MemoryUsage usage() const;

  // Relaxed: the program orders its calls against `suspend` and `resume`.
  [[nodiscard]] bool is_suspended() const noexcept {
    return suspended_.load(std::memory_order_relaxed);
  }
  void set_suspended(bool suspended) noexcept {
    suspended_.store(suspended, std::memory_order_relaxed);
  }

 private:
  std::atomic<bool> suspended_ = false;
  mutable std::mutex mutex_;
  std::map<std::uint64_t, std::weak_ptr<backend::Scratch>> all_;
  std::uint64_t added_ = 0;
};

}  // namespace symmem::runtime
