#include "c10d/inbox.hpp"

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include <ATen/ops/empty.h>

#include "c10d/staging.hpp"
#include "convert.hpp"

namespace symmem::pytorch::distributed {
namespace {

template <class Item>
std::optional<Item> take_match(std::list<Item>& items, int peer, std::int64_t tag) {
  const auto found = std::ranges::find_if(items, [&](const Item& item) {
    return item.tag == tag &&
           (item.peer == peer || item.peer == Message::kAnyPeer || peer == Message::kAnyPeer);
  });
  if (found == items.end()) return std::nullopt;
  std::optional<Item> item = std::move(*found);
  items.erase(found);
  return item;
}

void fail_receives(const std::list<Inbox::Receive>& receives, const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& loss) {
    for (const Inbox::Receive& receive : receives) receive.work->lose_part(loss);
  } catch (...) {
    for (const Inbox::Receive& receive : receives) receive.work->end_part(error);
  }
}

}  // namespace

Inbox::Inbox(std::shared_ptr<HostMessenger> messenger)
    : messenger_(std::move(messenger)), listening_(messenger_->groups().messages.size()) {}

std::uint64_t Inbox::post(Receive receive) {
  std::unique_lock lock(mutex_);
  const std::uint64_t number = receive.number = posted_++;
  if (const auto message = take_match(early_, receive.peer, receive.tag)) {
    lock.unlock();
    deliver(*message, receive);
  } else {
    open_.push_back(std::move(receive));
  }
  return number;
}

void Inbox::collect(int peer, std::uint64_t number, Timeout timeout, bool awaited) {
  const std::exception_ptr error = outcome_of([&] {
    while (is_open(number)) read_next(peer, timeout, awaited);
  });
  if (!error) return;
  std::unique_lock lock(mutex_);
  const std::list<Receive> lost = take_all(peer);
  lock.unlock();
  fail_receives(lost, error);
}

std::vector<int> Inbox::claim_listeners() {
  const std::scoped_lock lock(mutex_);
  std::vector<int> peers;
  if (!awaits_any_peer()) return peers;
  for (int peer = 0; peer < std::ssize(listening_); ++peer) {
    if (peer == messenger_->groups().messages.rank() || listening_[peer]) continue;
    listening_[peer] = true;
    peers.push_back(peer);
  }
  return peers;
}

// A listener whose receive another peer has served waits on for its own peer's next message.
void Inbox::listen(int peer, Timeout timeout) {
  const std::exception_ptr error = outcome_of([&] {
    while (keeps_listening(peer)) read_next(peer, timeout, /*awaited=*/false);
  });
  if (!error) return;
  std::unique_lock lock(mutex_);
  listening_[peer] = false;
  if (std::ranges::count(listening_, true) != 0) return;
  const std::list<Receive> lost = take_all(Message::kAnyPeer);
  lock.unlock();
  fail_receives(lost, error);
}

bool Inbox::is_open(std::uint64_t number) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::find(open_, number, &Receive::number) != open_.end();
}

bool Inbox::keeps_listening(int peer) {
  const std::scoped_lock lock(mutex_);
  return listening_[peer] = awaits_any_peer();
}

bool Inbox::awaits_any_peer() const {
  return std::ranges::find(open_, Message::kAnyPeer, &Receive::peer) != open_.end();
}

std::list<Inbox::Receive> Inbox::take_all(int peer) {
  std::list<Receive> taken;
  for (auto next = open_.begin(); next != open_.end();) {
    if (const auto receive = next++; receive->peer == peer) {
      taken.splice(taken.end(), open_, receive);
    }
  }
  return taken;
}

void Inbox::read_next(int peer, Timeout timeout, bool awaited) {
  const std::optional<Envelope> envelope = messenger_->await_envelope(peer, timeout, awaited);
  TORCH_CHECK_WITH(DistBackendError, envelope,
                   "symmem: this rank left the process group while the receive was open");
  const auto fill = [&](AnySpan data) { messenger_->read(data, peer, timeout); };
  std::unique_lock lock(mutex_);
  if (const auto receive = take_match(open_, peer, envelope->tag)) {
    lock.unlock();
    complete(*receive, peer, envelope->contents, fill);
    return;
  }
  lock.unlock();
  Early message{peer, envelope->tag, envelope->contents};
  messenger_->groups().attempt(c10d::OpType::RECV, [&] {
    message.bytes = at::empty({message.contents.bytes}, at::kByte);
    fill(to_bytes(message.bytes));
  });

  lock.lock();  // Its receive may have been posted meanwhile.
  if (const auto receive = take_match(open_, peer, message.tag)) {
    lock.unlock();
    deliver(message, *receive);
  } else {
    early_.push_back(std::move(message));
  }
}

void Inbox::deliver(const Early& message, const Receive& receive) {
  complete(receive, message.peer, message.contents, [&](AnySpan data) {
    std::copy_n(message.bytes.const_data_ptr<std::uint8_t>(), data.count,
                static_cast<std::uint8_t*>(data.data));
  });
}

void Inbox::complete(const Receive& receive, int peer, Contents contents,
                     c10::function_ref<void(AnySpan)> fill) {
  receive.work->set_source(peer);
  receive.work->end_part(outcome_of([&] {
    messenger_->groups().attempt(c10d::OpType::RECV, [&] {
      require_fit(receive.tensor, contents, messenger_->groups().messages, peer);
      const at::Tensor& tensor = receive.tensor;
      const at::Tensor staged =
          tensor.is_cpu() ? writable(tensor) : at::empty(tensor.sizes(), tensor.scalar_type());
      fill(to_bytes(staged));
      receive.handover.run([&] { write_back(tensor, staged); });
    });
  }));
}

}  // namespace symmem::pytorch::distributed
