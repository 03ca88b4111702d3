#include "communicator.hpp"

#include <chrono>
#include <utility>

#include <symmem/adapter.hpp>

#include "environment.hpp"
#include "result.hpp"

namespace symmem::nccl {
namespace {

/// Whether the drain rule is `on_abort`. Under the others a failed call holds nothing, or asking
/// for its fault releases it.
bool holds_until_abort() {
  const std::string_view rule = variable("SYMMEM_DRAIN");
  return rule.empty() || parse_drain(rule) == Drain::on_abort;
}

}  // namespace

Communicator::Communicator(const Identity& self)
    : identity_(self), timeline_(self.device, self.config.orders_graphs) {
  platform::prepare(self.device);
}

void Communicator::join(const MakeGroup& make_group) {
  try {
    resources_ = Resources{make_group(stop_.get_token())};
  } catch (...) {
    join_error_ = std::current_exception();
    state_ = State::failed_to_join;
    throw;
  }
  state_ = State::ready;
}

void Communicator::join_in_background(MakeGroup make_group) {
  joiner_ = std::jthread([this, make_group = std::move(make_group)] {
    guarded("joining", [&] { join(make_group); });  // `in_progress` hands the error on.
  });
}

void Communicator::require_open() const {
  require_joined();
  require(!revoked_, "the communicator has been revoked");
}

void Communicator::require_joined() const {
  const State state = state_;
  if (state == State::failed_to_join) std::rethrow_exception(join_error_);
  require(state == State::ready,
          "the communicator is not ready: end the group that makes it, or poll "
          "ncclCommGetAsyncError until it gives ncclSuccess");
  require(!closed_, "the communicator has been finalised or aborted");
}

bool Communicator::in_progress() const {
  const State state = state_;
  if (state == State::joining) return true;
  if (state == State::failed_to_join) std::rethrow_exception(join_error_);
  if (revoked_) return !timeline_.finished();
  const bool finalizing = closed_ && !timeline_.finished();  // Read first: a fault ends the work.
  if (const std::optional<Error> fault = resources_->group.status()) throw Error(*fault);
  return finalizing;
}

void Communicator::require_present(const std::set<int>& excluded) const {
  for (int rank = 0; rank < identity_.size; ++rank) {
    if (excluded.contains(rank) || !resources_->group.has_left(rank)) continue;
    throw Error(ErrorCode::peer_lost,
                "rank " + std::to_string(rank) + " of the parent has died or left, but is needed");
  }
}

std::optional<Error> Communicator::lasting_hold() {
  if (state_ != State::ready || revoked_ || !holds_until_abort()) return std::nullopt;
  std::optional<Error> fault = resources_->group.status();
  if (!fault || !has_unfinished_calls()) return std::nullopt;
  Timeout never{};
  hold_first_seen_.compare_exchange_strong(never, running_time());
  if (running_time() - hold_first_seen_.load() < std::chrono::seconds(1)) return std::nullopt;
  return fault;
}

// Not from the stream's pool: a captured call would get allocation nodes, with which a graph can be
// neither cloned nor nested.
void Communicator::reserve_scratch() {
  const std::scoped_lock lock(call_mutex_);
  std::optional<Memory>& scratch = resources_->scratch;
  if (!scratch) scratch = identity_.device.allocate(Resources::kScratchBytes);
  has_scratch_ = true;
}

void Communicator::launch(std::span<const cudaStream_t> streams, Work work) {
  const std::scoped_lock lock(call_mutex_);
  Group& group = resources_->group;
  if (const std::optional<Error> fault = group.status()) throw Error(*fault);
  require_open();
  require_active();
  try {
    timeline_.append(group, streams, [this, work = std::move(work)](StreamView stream) {
      work(*resources_, stream);
    });
  } catch (const std::exception& error) {
    fail_group(group, error.what());  // Earlier calls may fail too, and must still hold.
    throw;
  }
}

void Communicator::set_up(const std::function<void(Group&)>& call) {
  const std::scoped_lock lock(call_mutex_);
  require_open();
  require_active();
  call(resources_->group);
}

void Communicator::require_active() const {
  if (suspended_) fail(ncclInvalidUsage, "the communicator is suspended; call ncclCommResume");
}

// A failed call holds its stream until the program aborts, so a wait for the GPU cannot come first.
void Communicator::suspend() {
  set_up([&](Group& group) {
    while (has_unfinished_calls() && !has_failed()) {
      drive_networks();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    group.suspend();
    suspended_ = true;
  });
}

void Communicator::resume() {
  const std::scoped_lock lock(call_mutex_);
  require_open();
  if (!suspended_) fail(ncclInvalidUsage, "the communicator is not suspended");
  resources_->group.resume();
  suspended_ = false;
}

MemoryUsage Communicator::memory_usage() const {
  MemoryUsage usage = resources_->group.memory_usage();
  if (has_scratch_) usage.persistent += Resources::kScratchBytes;
  return usage;
}

Group Communicator::regroup(Device device) {
  const Id id = claim_child_id("regroup");
  try {
    return Group::from_job(device, identity_.rank, identity_.size, id.job(),
                           identity_.config.options, [this] {
                             require_present();
                             return closed_.load();
                           });
  } catch (...) {
    give_back(id);
    throw;
  }
}

Id Communicator::claim_child_id(const std::string& kind) {
  const std::scoped_lock lock(children_mutex_);
  for (int number = 0;; ++number) {
    const Id id = identity_.id.child(kind + '#' + std::to_string(number));
    if (children_.insert(id.lineage).second) return id;
  }
}

void Communicator::give_back(const Id& child) {
  const std::scoped_lock lock(children_mutex_);
  children_.erase(child.lineage);
}

Id Communicator::next_child_id(const std::string& kind) {
  const Id id = claim_child_id(kind);
  give_back(id);
  return id;
}

void Communicator::revoke() {
  revoked_ = true;
  interrupt();
}

void Communicator::close() {
  closed_ = true;
  stop_.request_stop();
}

// Programs also abort when they are simply done. A peer may then be in the last moments of the last
// collective, and must be left to finish it.
void Communicator::interrupt() {
  if (state_ != State::ready) return;
  const std::unique_lock idle(call_mutex_, std::try_to_lock);
  if (idle && !in_use()) return;
  resources_->group.abort("rank " + std::to_string(identity_.rank) + " aborted the communicator");
}

bool Communicator::in_use() const noexcept {
  try {
    return timeline_.replayable() || has_unfinished_calls();
  } catch (const std::exception&) {
    return false;  // A context that is broken, or has been reset, runs nothing more.
  }
}

}  // namespace symmem::nccl
