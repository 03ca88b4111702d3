#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "bootstrap/call_order.hpp"
#include "bootstrap/control.hpp"
#include "bootstrap/health.hpp"
#include "bootstrap/member.hpp"

namespace symmem::status {
class Recorder;
}

namespace symmem::bootstrap {

/// `Health` in a control segment. A rank on another machine never attaches to this segment, so it
/// never counts as gone, and does not see the faults that are published here.
class SharedHealth final : public Health {
 public:
  SharedHealth(std::shared_ptr<Control> control, Member member);

  [[nodiscard]] bool gone(int rank) noexcept override;
  Error fail(const Fault& fault) override;
  [[nodiscard]] std::optional<Error> error() const override;
  [[nodiscard]] os::Doorbell& doorbell(int rank) noexcept override;
  [[nodiscard]] os::Doorbell& common_doorbell() noexcept override;

  [[nodiscard]] Control& control() const noexcept { return *control_; }
  [[nodiscard]] const Member& member() const noexcept { return member_; }
  [[nodiscard]] RankSlot& own_slot() const noexcept { return control_->slot(member_.rank); }
  [[nodiscard]] CallOrder& call_order() noexcept { return call_order_; }

  /// The first fault, as its publisher wrote it; null while there is none.
  [[nodiscard]] const FaultRecord* record() const noexcept;
  [[nodiscard]] int publisher() const noexcept;  // -1 while there is no fault.

  void wake_everyone() noexcept;

  /// Each rank's process. Later reports end with those of the ranks that they blame.
  void set_processes(std::vector<os::ProcessName> processes);

  /// Words an error that is not the group's fault as if it were.
  [[nodiscard]] Error as_report(const Error& error) const;

  /// Where set-up calls show their waits, once the group has a recorder. It outlives those calls.
  void show_waits_in(status::Recorder& recorder) noexcept { recorder_ = &recorder; }
  [[nodiscard]] status::Recorder* recorder() const noexcept { return recorder_; }

 private:
  [[nodiscard]] Error first_fault() const;
  [[nodiscard]] Error worded(int publisher) const;
  [[nodiscard]] std::string describe_processes(std::vector<int> blamed) const;

  std::shared_ptr<Control> control_;
  Member member_;
  CallOrder call_order_{*control_, member_.rank};
  status::Recorder* recorder_ = nullptr;
  std::mutex publishing_;
  mutable std::once_flag blame_reported_;
  mutable std::mutex processes_mutex_;
  std::vector<os::ProcessName> processes_;
};

/// The ranks in `ranks`, in order.
std::vector<int> listed(const RankSet& ranks);

/// The lowest rank in `ranks`, which must not be empty.
int lowest(const RankSet& ranks) noexcept;

}  // namespace symmem::bootstrap
