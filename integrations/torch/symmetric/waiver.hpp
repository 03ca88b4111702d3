#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include <symmem/adapter.hpp>

#include "c10d/registry.hpp"

namespace symmem::pytorch::symmetric {

/// Lets the work behind a group's failed GPU call run once the program knows of any group's fault.
class Waiver final : public distributed::Registered {
 public:
  explicit Waiver(Group group) : group_(std::move(group)) {}

  void note_told() override {
    const std::scoped_lock lock(mutex_);
    if (!captured_) {
      waiver_ = waive_hold(group_);
      waived_ = true;
    }
    if (const auto fault = group_.status()) group_.abort(fault->what());
  }

  /// A graph's replay relies on the group without saying so. Call `resume` after this.
  void note_capture() {
    const std::scoped_lock lock(mutex_);
    captured_ = true;
  }

  /// The program is about to rely on the group again. Look for a fault after this, not before.
  /// Returns whether the hold was waived.
  bool resume() {
    if (!waived_) return false;
    const std::scoped_lock lock(mutex_);
    waiver_.reset();
    waived_ = false;
    return true;
  }

 private:
  Group group_;
  std::atomic<bool> waived_ = false;

  std::mutex mutex_;  // Guards the rest.
  std::shared_ptr<void> waiver_;
  bool captured_ = false;
};

}  // namespace symmem::pytorch::symmetric
