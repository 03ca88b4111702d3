#include "c10d/message_work.hpp"

#include <mutex>
#include <string>
#include <vector>

#include <c10/util/ScopeExit.h>

#include "c10d/messages.hpp"
#include "c10d/profiler.hpp"
#include "deadline.hpp"

namespace symmem::pytorch::distributed {

MessageWork::MessageWork(const Messages& messages, const Label& label,
                         const std::shared_ptr<HostMessenger>& messenger, Timeout timeout)
    : HostWork(messenger->groups().messages.rank(), type_of(messages), label, tensors_of(messages),
               messages.size()),
      messenger_(messenger),
      timeout_(timeout) {
  for (const Message& message : messages) {
    peers_.insert(message.peer);
    if (message.direction == Message::receive && message.peer != Message::kAnyPeer) {
      ++sources_[message.peer].open;
    }
  }
}

bool MessageWork::wait(std::chrono::milliseconds timeout) {
  fork_guard().require_here();
  const ProfilerRange range(label().title, results());
  count_waits(true);
  const auto stop = c10::make_scope_exit([&] { count_waits(false); });
  return HostWork::wait(timeout);
}

void MessageWork::count_waits(bool waiting) {
  if (sources_.empty()) return;
  const auto messenger = messenger_.lock();
  const std::scoped_lock lock(mutex_);
  for (auto& [peer, source] : sources_) {
    const bool counts = waiting && messenger && source.open > 0 && !completed_;
    source.wait = counts ? count_wait(messenger->groups().messages, peer) : nullptr;
  }
}

void MessageWork::set_source(int peer) {
  source_ = peer;
  const std::scoped_lock lock(mutex_);
  const auto found = sources_.find(peer);
  if (found != sources_.end() && --found->second.open == 0) found->second.wait = nullptr;
}

void MessageWork::lose_part(const Error& loss) {
  if (const std::scoped_lock lock(mutex_); !loss_) loss_ = loss;
  end_part(outcome_of([&] { throw_fault(loss); }));
  cv_.notify_all();
}

bool MessageWork::await(std::chrono::milliseconds timeout) {
  if (ends_within(timeout == kNoTimeout ? timeout_ : timeout)) return HostWork::await(kNoTimeout);
  if (timeout != kNoTimeout) return false;
  const auto messenger = messenger_.lock();
  const bool from_any = peers_.contains(Message::kAnyPeer);
  std::vector<std::string> awaited;
  awaited.reserve(peers_.size());
  for (const int peer : peers_) {
    awaited.push_back(messenger ? messenger->groups().name_of(peer) : c10::str("rank ", peer));
  }
  const std::string cause = c10::str("waited ", timeout_.count(), " s for ",
                                     from_any ? "any rank" : c10::Join(" or ", awaited));
  const bool one = !from_any && peers_.size() == 1;
  fail_group({ErrorCode::timeout, cause, one ? std::optional(*peers_.begin()) : std::nullopt});
}

bool MessageWork::ends_within(Timeout limit) {
  std::unique_lock lock(mutex_);
  for (Deadline deadline(limit); !completed_ && !loss_;
       cv_.wait_for(lock, deadline.longest_sleep())) {
    if (deadline.has_passed()) return false;
  }
  const std::optional<Error> loss = loss_;
  lock.unlock();
  if (loss) fail_group(*loss);
  return true;
}

void MessageWork::fail_group(const Error& fault) const {
  const auto messenger = messenger_.lock();
  if (!messenger) throw_fault(fault);
  messenger->groups().give_up(opType_, fault.what());
  throw_fault(messenger->groups().report(fault));
}

}  // namespace symmem::pytorch::distributed
