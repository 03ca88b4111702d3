#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "c10d/joint_work.hpp"
#include "c10d/operation.hpp"

namespace symmem::pytorch::distributed {

/// What a thread calls between `startCoalescing` and `endCoalescing`.
struct Batch {
  c10::intrusive_ptr<JointWork> work;
  Messages messages = {};
  /// On each device, the last collective ends after all the others.
  std::array<WorkHandle, 2> last_collective = {};
};

/// A process group's open batches. Each thread has its own, and sees no other.
class Batches {
 public:
  /// The calling thread must have no open batch.
  void open(int rank) {
    const std::scoped_lock lock(mutex_);
    open_.insert_or_assign(std::this_thread::get_id(), Batch{c10::make_intrusive<JointWork>(rank)});
    count_ = open_.size();
  }

  /// Null if the calling thread has none, or has been told that it was abandoned.
  Batch* find() {
    if (count_ == 0) return nullptr;
    const std::scoped_lock lock(mutex_);
    const auto found = open_.find(std::this_thread::get_id());
    return found == open_.end() || found->second.work->is_abandoned() ? nullptr : &found->second;
  }

  /// Removes the calling thread's batch, and returns it unless it was abandoned.
  std::optional<Batch> close() {
    std::unique_lock lock(mutex_);
    auto node = open_.extract(std::this_thread::get_id());
    count_ = open_.size();
    lock.unlock();  // Dropping a tensor can wait for the GIL.
    if (!node || node.mapped().work->is_abandoned()) return std::nullopt;
    return std::move(node.mapped());
  }

 private:
  std::mutex mutex_;
  std::map<std::thread::id, Batch> open_;
  std::atomic<std::size_t> count_ = 0;
};

}  // namespace symmem::pytorch::distributed
