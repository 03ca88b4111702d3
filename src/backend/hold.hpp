#pragma once

#include <atomic>

namespace symmem::backend {

/// A failed GPU call keeps its stream from going on until the program has been told of the fault.
/// This says whether it has. Every member may be called from any thread.
class Hold {
 public:
  /// Exists while a thread is waiting for the stream, and will throw the fault when that wait ends.
  class Listener {
   public:
    explicit Listener(Hold& hold) noexcept : hold_(hold) { ++hold_.listeners_; }
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener() { --hold_.listeners_; }

   private:
    Hold& hold_;
  };

  /// Ends the hold permanently. The device sees that after the engine's next `poll`.
  void release() noexcept { released_ = true; }

  /// Call it only after the fault has been published, so that a listener is sure to see the fault.
  [[nodiscard]] bool is_released() const noexcept { return listeners_ > 0 || released_; }

 private:
  std::atomic<int> listeners_ = 0;
  std::atomic<bool> released_ = false;
};

}  // namespace symmem::backend
