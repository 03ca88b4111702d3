#pragma once

#include <atomic>
#include <memory>
#include <string_view>
#include <utility>

#include "c10d/gpu_results.hpp"
#include "c10d/groups.hpp"

namespace symmem::pytorch::distributed {

/// Decides when the work behind a failed GPU call of `groups` may run. They drain only on `abort`,
/// and symmem ends the process if that does not come.
class Hold {
 public:
  static std::shared_ptr<Hold> make(Groups groups) {
    auto hold = std::make_shared<Hold>(std::move(groups));
    for (Group* group : {&hold->groups_.collectives, &hold->groups_.messages}) {
      group->on_fault([weak = std::weak_ptr(hold)](const Error& fault) {
        const auto alive = weak.lock();
        if (alive && alive->waived_) alive->release(fault.what());
      });
    }
    return hold;
  }

  explicit Hold(Groups groups) : groups_(std::move(groups)) {}

  [[nodiscard]] const Groups& groups() const { return groups_; }
  [[nodiscard]] bool is_released() const { return released_; }

  /// If so, a call that has ended has not failed, even if its group has since.
  [[nodiscard]] bool holds_failed_calls() const { return groups_.drain_on_abort && !released_; }

  /// Fails both groups, if they have not failed yet.
  void release(std::string_view reason) {
    if (!released_) note_gpu_results();  // Afterwards, failed calls end too.
    released_ = true;
    groups_.abort(reason);
  }

  /// Releases the hold and throws the fault. Only the program's own threads may call it.
  [[noreturn]] void tell(const Error& fault) {
    release(fault.what());
    throw_fault(fault);
  }

  /// The program does not trust the work queued so far, so a fault in it is released at once.
  void waive() { waived_ = true; }

  /// The program is about to rely on the groups again. Look for a fault after this, not before.
  void resume() {
    if (waived_) waived_ = false;
  }

 private:
  Groups groups_;
  std::atomic<bool> waived_ = false;
  std::atomic<bool> released_ = false;
};

}  // namespace symmem::pytorch::distributed
