#include "bootstrap/shared_health.hpp"

#include <utility>

#include "base/concat.hpp"
#include "bootstrap/blame.hpp"

namespace symmem::bootstrap {

SharedHealth::SharedHealth(std::shared_ptr<Control> control, Member member)
    : Health(control->common().failed), control_(std::move(control)), member_(std::move(member)) {}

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
  std::call_once(blame_reported_, [&] { report_blame(member_, error); });
  return error;
}

Error SharedHealth::worded(int publisher) const {
  const auto& [code, peer, absent, message] = control_->slot(publisher).fault;
  const bool own = publisher == member_.rank;
  const std::string text =
      concat(member_, ": ", own ? "" : concat("rank ", publisher, " reports: "),
             printable(message.data()), absent.any() ? concat("; absent: ", describe(absent)) : "");
  const bool common =
      code == ErrorCode::mismatch || code == ErrorCode::timeout || code == ErrorCode::peer_lost;
  if (!own && !common) return {ErrorCode::aborted, text, publisher};
  return {code, text, peer >= 0 ? std::optional(peer) : std::nullopt};
}

std::string describe(const RankSet& ranks) {
  std::string list;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (ranks[rank]) list += concat(list.empty() ? "" : ", ", rank);
  }
  return concat(ranks.count() == 1 ? "rank " : "ranks ", list);
}

int lowest(const RankSet& ranks) noexcept {
  int rank = 0;
  while (!ranks[rank]) ++rank;
  return rank;
}

}  // namespace symmem::bootstrap
