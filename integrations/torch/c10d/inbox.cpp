#include "c10d/inbox.hpp"

#include <algorithm>
#include <exception>
#include <optional>

#include <ATen/ops/empty.h>

#include "c10d/staging.hpp"
#include "convert.hpp"

namespace symmem::pytorch::distributed {
namespace {

template <class Item>
std::optional<Item> take_first(std::list<Item>& items, std::int64_t tag) {
  const auto found = std::ranges::find(items, tag, &Item::tag);
  if (found == items.end()) return std::nullopt;
  std::optional<Item> item = std::move(*found);
  items.erase(found);
  return item;
}

}  // namespace

std::uint64_t Inbox::post(Receive receive) {
  std::unique_lock lock(mutex_);
  const std::uint64_t number = receive.number = posted_++;
  if (const auto message = take_first(early_, receive.tag)) {
    lock.unlock();
    deliver(*message, receive);
  } else {
    open_.push_back(std::move(receive));
  }
  return number;
}

void Inbox::collect(std::uint64_t number, Timeout timeout, bool awaited) {
  try {
    while (is_open(number)) {
      const std::optional<Envelope> envelope = messenger_->await_envelope(peer_, timeout, awaited);
      TORCH_CHECK_WITH(DistBackendError, envelope,
                       "symmem: this rank left the process group while the receive was open");
      read(*envelope, timeout);
    }
  } catch (const Error& loss) {
    for (const Receive& receive : take_all()) receive.work->lose_part(loss);
  } catch (...) {
    for (const Receive& receive : take_all()) receive.work->end_part(std::current_exception());
  }
}

bool Inbox::is_open(std::uint64_t number) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::find(open_, number, &Receive::number) != open_.end();
}

std::list<Inbox::Receive> Inbox::take_all() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(open_, {});
}

void Inbox::read(const Envelope& envelope, Timeout timeout) {
  const auto fill = [&](AnySpan data) { messenger_->read(data, peer_, timeout); };
  std::unique_lock lock(mutex_);
  if (const auto receive = take_first(open_, envelope.tag)) {
    lock.unlock();
    complete(*receive, envelope.contents, fill);
    return;
  }
  lock.unlock();
  Early message{static_cast<int>(envelope.tag), envelope.contents};
  messenger_->groups().attempt(c10d::OpType::RECV, [&] {
    message.bytes = at::empty({envelope.contents.bytes}, at::kByte);
    fill(to_bytes(message.bytes));
  });

  lock.lock();  // Its receive may have been posted meanwhile.
  if (const auto receive = take_first(open_, message.tag)) {
    lock.unlock();
    deliver(message, *receive);
  } else {
    early_.push_back(std::move(message));
  }
}

void Inbox::deliver(const Early& message, const Receive& receive) {
  complete(receive, message.contents, [&](AnySpan data) {
    std::copy_n(message.bytes.const_data_ptr<std::uint8_t>(), data.count,
                static_cast<std::uint8_t*>(data.data));
  });
}

void Inbox::complete(const Receive& receive, Contents contents,
                     c10::function_ref<void(AnySpan)> fill) {
  receive.work->end_part(outcome_of([&] {
    messenger_->groups().attempt(c10d::OpType::RECV, [&] {
      require_fit(receive.tensor, contents, peer_);
      const at::Tensor& tensor = receive.tensor;
      const at::Tensor staged =
          tensor.is_cpu() ? writable(tensor) : at::empty(tensor.sizes(), tensor.scalar_type());
      fill(to_bytes(staged));
      receive.handover.run([&] { write_back(tensor, staged); });
    });
  }));
}

}  // namespace symmem::pytorch::distributed
