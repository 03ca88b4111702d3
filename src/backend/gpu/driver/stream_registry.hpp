#pragma once

#include <memory>
#include <mutex>
#include <thread>
#include <type_traits>
#include <vector>

#include "backend/gpu/driver/driver.hpp"

namespace symmem::gpu {

/// The streams that symmem made or borrowed. Only these are known to be alive, and so safe to
/// query.
class StreamRegistry {
 public:
  using Shared = std::shared_ptr<std::remove_pointer_t<CUstream>>;

  void add(const Shared& stream) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [](const Listing& entry) { return entry.stream.expired(); });
    entries_.push_back({stream.get(), stream, std::this_thread::get_id()});
  }

  /// Null if the stream is not registered.
  Shared find(CUstream native) {
    const std::scoped_lock lock(mutex_);
    for (const Listing& entry : entries_) {
      if (entry.native == native && !entry.stream.expired()) return entry.stream.lock();
    }
    return nullptr;
  }

  std::vector<Shared> added_by_this_thread() {
    std::vector<Shared> streams;
    const std::scoped_lock lock(mutex_);
    for (const Listing& entry : entries_) {
      if (entry.thread != std::this_thread::get_id()) continue;
      if (Shared stream = entry.stream.lock()) streams.push_back(std::move(stream));
    }
    return streams;
  }

 private:
  struct Listing {
    CUstream native;
    Shared::weak_type stream;
    std::thread::id thread;
  };

  std::mutex mutex_;
  std::vector<Listing> entries_;
};

}  // namespace symmem::gpu
