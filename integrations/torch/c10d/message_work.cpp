#include "c10d/message_work.hpp"

#include <mutex>
#include <string>

#include "c10d/messages.hpp"
#include "deadline.hpp"

namespace symmem::pytorch::distributed {

MessageWork::MessageWork(const Messages& messages, const std::shared_ptr<HostMessenger>& messenger,
                         Timeout timeout)
    : HostWork(messenger->groups().messages.rank(), type_of(messages), tensors_of(messages),
               messages.size()),
      messenger_(messenger),
      timeout_(timeout) {
  for (const Message& message : messages) peers_.insert(message.peer);
}

void MessageWork::lose_part(const Error& loss) {
  if (const std::scoped_lock lock(mutex_); !loss_) loss_ = loss;
  end_part(outcome_of([&] { throw_fault(loss); }));
  cv_.notify_all();
}

bool MessageWork::await(std::chrono::milliseconds timeout) {
  if (ends_within(timeout == kNoTimeout ? timeout_ : timeout)) return HostWork::await(kNoTimeout);
  if (timeout != kNoTimeout) return false;
  const std::string awaited =
      peers_.contains(Message::kAnyPeer) ? "any rank" : "rank " + c10::Join(" or rank ", peers_);
  fail_group({ErrorCode::timeout, c10::str("waited ", timeout_.count(), " s for ", awaited)});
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
  if (const auto messenger = messenger_.lock()) messenger->groups().give_up(opType_, fault.what());
  throw_fault(fault);
}

}  // namespace symmem::pytorch::distributed
