#include "bootstrap/shared_health.hpp"

#include <algorithm>
#include <utility>

#include "base/concat.hpp"
#include "bootstrap/blame.hpp"
#include "status/trace.hpp"

namespace symmem::bootstrap {

SharedHealth::SharedHealth(std::shared_ptr<Control> control, Member member)
    : Health(control->common().failed, member.names),
      control_(std::move(control)),
      member_(std::move(member)) {}

bool SharedHealth::gone(int rank) noexcept {
  return control_->slot(rank).lifeline.cut(control_->locks(), rank);
}

os::Doorbell& SharedHealth::doorbell(int rank) noexcept { return control_->slot(rank).doorbell; }

os::Doorbell& SharedHealth::common_doorbell() noexcept { return control_->common().doorbell; }

Error SharedHealth::fail(const Fault& fault) {
  const std::scoped_lock lock(publishing_);  // This rank's threads share one record.
  if (!failed()) {
    FaultRecord& record = own_slot().fault;
    record = {fault.code, fault.peer.value_or(-1), fault.absent, {}};
    printable(fault.message).copy(record.message.data(), record.message.size() - 1);
    std::uint32_t none = 0;
    // Releases the record to the load in `publisher`.
    control_->common().failed.compare_exchange_strong(none, member_.rank + 1);
    wake_everyone();
  }
  return first_fault();
}

std::optional<Error> SharedHealth::error() const {
  if (!failed()) return std::nullopt;
  return first_fault();
}

const FaultRecord* SharedHealth::record() const noexcept {
  return failed() ? &control_->slot(publisher()).fault : nullptr;
}

void SharedHealth::wake_everyone() noexcept {
  control_->common().doorbell.ring();
  control_->common().setup_doorbell.ring();
  for (int rank = 0; rank < member_.size; ++rank) doorbell(rank).ring();
}

int SharedHealth::publisher() const noexcept {
  return static_cast<int>(control_->common().failed.load(std::memory_order_acquire)) - 1;
}

Error SharedHealth::first_fault() const {
  Error error = worded(publisher());
  std::call_once(blame_reported_, [&] {
    report_blame(member_, error);
    status::Trace::interrupt_all("fault", error.what());  // The program may end on seeing it.
  });
  return error;
}

Error SharedHealth::worded(int publisher) const {
  const auto& [code, peer, absent, message] = control_->slot(publisher).fault;
  const bool own = publisher == member_.rank;
  std::vector<int> blamed = listed(absent);
  const std::string absentees = absent.any() ? concat("; absent: ", names()(blamed)) : "";
  if (blamed.empty()) blamed = {peer >= 0 ? peer : publisher};
  const std::string text =
      concat(member_, ": ", own ? "" : concat(names()(publisher), " reports: "),
             printable(message.data()), absentees, describe_processes(std::move(blamed)));
  const bool common =
      code == ErrorCode::mismatch || code == ErrorCode::timeout || code == ErrorCode::peer_lost;
  if (!own && !common) return {ErrorCode::aborted, text, publisher};
  return {code, text, peer >= 0 ? std::optional(peer) : std::nullopt};
}

Error SharedHealth::as_report(const Error& error) const {
  const int blamed = error.peer().value_or(member_.rank);
  return {error.code(), concat(member_, ": ", error.what(), describe_processes({blamed})),
          error.peer()};
}

void SharedHealth::set_processes(std::vector<os::ProcessName> processes) {
  for (os::ProcessName& process : processes) process.host.back() = '\0';
  const std::scoped_lock lock(processes_mutex_);
  processes_ = std::move(processes);
}

std::string SharedHealth::describe_processes(std::vector<int> blamed) const {
  constexpr std::size_t kMostBlamed = 4;
  const std::scoped_lock lock(processes_mutex_);
  if (processes_.empty()) return {};  // The group is still forming.
  std::erase_if(blamed,
                [&](int rank) { return rank == member_.rank || rank < 0 || rank >= member_.size; });
  blamed.resize(std::min(blamed.size(), kMostBlamed));

  const auto process_of = [&](int rank) {
    const auto& [id, host] = processes_[rank];
    return concat("process ", id, " on ", printable(host.data()));
  };
  std::string text = " [";
  for (const int rank : blamed) text += concat(names()(rank), " is ", process_of(rank), "; ");
  return concat(text, "this is ", process_of(member_.rank), "]");
}

std::vector<int> listed(const RankSet& ranks) {
  std::vector<int> list;
  for (int rank = 0; rank < kMaxHostRanks; ++rank) {
    if (ranks[rank]) list.push_back(rank);
  }
  return list;
}

int lowest(const RankSet& ranks) noexcept {
  int rank = 0;
  while (!ranks[rank]) ++rank;
  return rank;
}

}  // namespace symmem::bootstrap
