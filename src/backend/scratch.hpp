// Symmetric memory that a group holds for its own protocols, and gives back while it is suspended.
//
//     suspend   save; once all ranks have, release
//     resume    restore; once all ranks have, forget. After a failure, release again.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

#include <symmem/operand.hpp>

#include "backend/window.hpp"
#include "bootstrap/team.hpp"

namespace symmem::backend {

/// The same on all ranks.
struct ScratchRequest {
  std::size_t bytes;
  Range transient = {};  // Means nothing between calls, so it may come back zeroed.
  bool multicast = false;
  bool is_workspace = false;  // An engine's, which begins with the group's state.
};

/// One rank's copy, and its mappings of the others. Its addresses never change. This base class
/// gives nothing back.
class Scratch {
 public:
  explicit Scratch(const ScratchRequest& request) : request_(request) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  virtual ~Scratch() = default;

  /// Of this rank's copy. Any thread may ask.
  [[nodiscard]] virtual std::size_t bytes() const noexcept { return request_.bytes; }
  [[nodiscard]] virtual std::size_t suspendable_bytes() const noexcept { return 0; }

  /// Local. Keeps what must not be lost, and changes nothing.
  virtual void save() {}

  /// Local. Gives back whatever this rank holds. It may follow a `restore` that failed.
  virtual void release() noexcept {}

  /// Collective.
  virtual void restore(bootstrap::Team& /*team*/) {}

  /// Local. Drops what `save` has kept.
  virtual void forget() noexcept {}

  /// While this is set, nothing is transient.
  void keep_all(bool keeps) noexcept { keeps_all_.store(keeps, std::memory_order_relaxed); }

  /// A resume leaves out the scratch that any rank has dropped. It is then lost on the others.
  void lose() noexcept { lost_ = true; }
  [[nodiscard]] bool is_lost() const noexcept { return lost_; }

 protected:
  [[nodiscard]] const ScratchRequest& request() const noexcept { return request_; }
  [[nodiscard]] Range transient() const noexcept {
    return keeps_all_.load(std::memory_order_relaxed) ? Range{} : request_.transient;
  }

 private:
  ScratchRequest request_;
  std::atomic<bool> keeps_all_ = false;
  std::atomic<bool> lost_ = false;
};

/// Gives `window` an owner that holds its memory and `scratch`, which describes that memory.
inline Window as_scratch(Window window, std::shared_ptr<Scratch> scratch) {
  using Owners = std::pair<std::shared_ptr<void>, std::shared_ptr<Scratch>>;
  window.scratch = scratch;
  window.owner = std::make_shared<Owners>(std::move(window.owner), std::move(scratch));
  return window;
}

}  // namespace symmem::backend
