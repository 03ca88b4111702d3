#include "backend/gpu/monitor.hpp"

#include <atomic>
#include <bit>

#include <symmem/device/detail/workspace.hpp>
#include "backend/incident.hpp"

namespace symmem::gpu {
namespace {

static_assert(sizeof(detail::GroupStatus) <= 4 * kKiB);

backend::Incident to_incident(const detail::FaultRecord& record, int ranks) {
  backend::Incident incident{.cause = record.cause,
                             .signature = std::bit_cast<plan::Signature>(record.operation),
                             .call = record.call,
                             .peer = record.peer,
                             .timeout = std::chrono::nanoseconds(record.timeout_ns),
                             .evidence = {record.evidence[0], record.evidence[1]}};
  for (int rank = 0; rank < ranks; ++rank) incident.absent[rank] = record.absent[rank];
  return incident;
}

/// Pairs with the acquire load on a kernel's slow path.
void raise(std::uint32_t& flag) { std::atomic_ref(flag).store(1, std::memory_order_release); }

/// Pairs with the acquire load in `Posting::is_withdrawn`.
void raise_to(std::uint64_t& word, std::uint64_t ticket) {
  const std::atomic_ref highest(word);
  std::uint64_t known = highest.load(std::memory_order_relaxed);
  while (known < ticket &&
         !highest.compare_exchange_weak(known, ticket, std::memory_order_release)) {
  }
}

}  // namespace

Monitor::Monitor(Context& context, bootstrap::Health& health, const backend::Hold& hold, int ranks,
                 const Settings& settings)
    : status_(std::static_pointer_cast<detail::GroupStatus>(context.pinned_page())),
      on_device_(static_cast<detail::GroupStatus*>(context.device_address(status_.get()))),
      health_(health),
      hold_(hold),
      ranks_(ranks),
      drains_at_once_(settings.drain == Drain::at_once),
      watch_(context.watchdog(), status_->host, settings, *this) {}

void Monitor::poll() {
  // Pairs with the release store of the thread that wrote the record.
  if (!health_.failed() &&
      std::atomic_ref(status_->recorded).load(std::memory_order_acquire) != 0) {
    health_.fail(backend::to_fault(to_incident(status_->record, ranks_), health_.names()));
  }
  if (suspended_ && !health_.failed() && std::atomic_ref(status_->host.holding).load() != 0) {
    health_.fail({ErrorCode::invalid_argument,
                  "a graph or a kernel ran while the group was suspended; call resume first"});
  }
  // A rank that fails the group and then leaves must not be blamed, so the failure is passed on
  // first.
  bootstrap::RankSet gone;
  for (int rank = 0; rank < ranks_; ++rank) gone[rank] = health_.gone(rank);
  if (health_.failed()) {
    if (drains_at_once_ || hold_.is_released()) watch_.release();
    raise(status_->failed);
  }
  for (int rank = 0; rank < ranks_; ++rank) {
    if (gone[rank]) raise(status_->gone[rank]);
  }
}

void Monitor::await(MessageLane lane, std::uint64_t ticket) {
  raise_to(status_->awaited[lane.direction == MessageLane::send ? 0 : 1][lane.peer], ticket);
}

void Monitor::withdraw_receives(std::uint64_t ticket) { raise_to(status_->withdrawn, ticket); }

void Monitor::set_suspended(bool suspended) noexcept {
  suspended_ = suspended;
  if (!drains_at_once_) return;
  using enum detail::FaultAction;
  std::atomic_ref(status_->host.fault_action) =
      static_cast<std::uint32_t>(suspended ? hold : drain);
}

std::optional<Error> Monitor::untold_fault() {
  poll();
  return health_.error();
}

bool Monitor::has_told() { return health_.failed() && hold_.is_released(); }

}  // namespace symmem::gpu
